#include "decode/lookup.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ssd {
namespace {

constexpr int kLongestMatch = 32;
constexpr int kEnoughLongest = 4; // keeps a search short in a text that only repeats itself

int common_suffix(Tokens a, Tokens b) {
  const int most = std::min({length_of(a), length_of(b), kLongestMatch});
  int length = 0;
  while (length < most && a[a.size() - 1 - length] == b[b.size() - 1 - length]) {
    ++length;
  }
  return length;
}

} // namespace

// A scan is nothing beside a pass over the same text, so an index would not pay.
std::optional<Match> look_up(Tokens text, Tokens path) {
  const std::vector<Token> ending =
      joined(text.last(std::min(length_of(text), kLongestMatch)), path);
  std::vector<std::pair<int, Token>> runs; // the latest first
  for (int next = length_of(text) - 1, longest = 0; next > 0 && longest < kEnoughLongest; --next) {
    if (text[next - 1] == ending.back()) {
      runs.emplace_back(common_suffix(text.first(next), ending), text[next]);
      longest += runs.back().first == kLongestMatch ? 1 : 0;
    }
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
