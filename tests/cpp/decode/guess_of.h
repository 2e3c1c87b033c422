#pragma once

#include <cmath>

#include "decode/guess.h"

namespace ssd::test {

// The pick gets about `confidence` at first. The runners-up share most of the rest.
inline Guess guess_of(const std::vector<Candidate>& ranked, double confidence) {
  static constexpr DraftKind kKind{"test", Origin::Draft, {0, 5, 0, 0, 0, 0}, {}};
  Distribution others = ranked.size() > 1 ? softmax(std::span(ranked).subspan(1)) : Distribution();
  normalize(others, 1 - confidence);
  Guess guess{.ranked = {{ranked.front().token, std::log(confidence)}}, .kind = &kKind};
  for (const auto& [token, share] : others) {
    guess.ranked.push_back({token, std::log(share)});
  }
  return guess;
}

} // namespace ssd::test
