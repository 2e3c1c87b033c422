// Tokens, and the texts that they make.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace ssd {

using Token = std::int32_t;
using Tokens = std::span<const Token>;
// A path is some tokens that may follow a text. Several paths make a tree.
using Path = std::vector<Token>;

inline constexpr int kMaxDepth = 48; // A path has at most this many tokens.

template <class Range> int length_of(const Range& range) { return static_cast<int>(range.size()); }

inline int common_prefix(Tokens a, Tokens b) {
  const int most = std::min(length_of(a), length_of(b));
  // Long texts usually differ only near their ends, and std::equal is far quicker than this loop.
  const int near_the_end = std::max(0, most - 2 * kMaxDepth);
  int length = std::equal(a.data(), a.data() + near_the_end, b.data()) ? near_the_end : 0;
  while (length < most && a[length] == b[length]) {
    ++length;
  }
  return length;
}

// Returns the common prefix of two histories of one reply. Each is accepted text and then a path,
// so they can only differ near the shorter one's end, and nothing before that is read.
inline int where_branches_part(Tokens a, Tokens b) {
  const int settled = std::max(0, std::min(length_of(a), length_of(b)) - 2 * kMaxDepth);
  return settled + common_prefix(a.subspan(settled), b.subspan(settled));
}

inline Tokens all_but_last(Tokens text) { return text.first(text.size() - (text.empty() ? 0 : 1)); }

inline std::vector<Token> joined(Tokens text, Tokens more) {
  std::vector<Token> whole(text.begin(), text.end());
  whole.insert(whole.end(), more.begin(), more.end());
  return whole;
}

// The high bits of the result are the best mixed.
inline std::uint64_t hash_of(Tokens text, std::uint64_t hash = 0) {
  for (const Token token : text) {
    hash = (hash + static_cast<std::uint64_t>(token) + 1) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

} // namespace ssd
