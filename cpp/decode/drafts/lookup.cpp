#include "decode/drafts/lookup.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ssd {
namespace {

constexpr int kLongestMatch = 32;
constexpr int kMostVisits = 16; // along each chain
constexpr int kHashBits = 16;

int common_suffix(Tokens a, Tokens b) {
  const int most = std::min({length_of(a), length_of(b), kLongestMatch});
  int length = 0;
  while (length < most && a[a.size() - 1 - length] == b[b.size() - 1 - length]) {
    ++length;
  }
  return length;
}

std::size_t hash_of(Tokens run) {
  std::uint64_t hash = 0;
  for (const Token token : run) {
    hash = (hash + static_cast<std::uint64_t>(token) + 1) * 0x9E3779B97F4A7C15;
  }
  return hash >> (64 - kHashBits);
}

} // namespace

void Lookup::Chains::extend(Tokens text) {
  latest.resize(1 << kHashBits);
  earlier.resize(std::max(length, length_of(earlier)));
  for (int next = length_of(earlier); next < length_of(text); ++next) {
    earlier.push_back(std::exchange(latest[hash_of(text.first(next).last(length))], next));
  }
}

std::optional<Match> Lookup::find(Tokens text, Tokens path) {
  const std::vector<Token> ending =
      joined(text.last(std::min(length_of(text), kLongestMatch)), path);
  std::vector<std::pair<int, Token>> runs; // of those as long, the latest first
  int counted_from = kLongestMatch + 1;    // by the chains of longer runs
  for (Chains& chains : chains_) {
    if (chains.length > length_of(ending)) {
      continue;
    }
    chains.extend(text);
    int next = chains.latest[hash_of(Tokens(ending).last(chains.length))];
    for (int visits = 0; next > 0 && visits < kMostVisits; ++visits, next = chains.earlier[next]) {
      const int run = common_suffix(text.first(next), ending);
      if (run >= chains.length && run < counted_from) {
        runs.emplace_back(run, text[next]);
      }
    }
    counted_from = chains.length;
  }
  if (runs.empty()) {
    return std::nullopt;
  }

  const auto [length, next] = *std::ranges::max_element(runs, {}, &std::pair<int, Token>::first);
  double votes = 0;
  double in_favour = 0;
  for (const auto& [run, token] : runs) {
    votes += std::ldexp(1, run);
    in_favour += token == next ? std::ldexp(1, run) : 0;
  }
  return Match{.next = next, .length = length, .unanimity = in_favour / votes};
}

} // namespace ssd
