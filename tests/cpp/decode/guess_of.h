#pragma once

#include <cmath>

#include "decode/guess.h"

namespace ssd::test {

// From a draft whose confidence is at first taken as it is.
inline Guess guess_of(const std::vector<Candidate>& ranked, double confidence) {
  static constexpr DraftKind kKind{"test", Origin::Draft, {0, 1, 0, 0}, {6, 14, 1, 1}};
  return {.ranked = ranked, .signals = {std::log(confidence / (1 - confidence))}, .kind = &kKind};
}

} // namespace ssd::test
