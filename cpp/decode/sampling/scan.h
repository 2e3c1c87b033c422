// Finds the few high logits of a row. Most blocks hold none, which vector instructions tell
// quickly.
#pragma once

#include <cstddef>
#include <span>

#include "decode/tokens.h"

namespace ssd {

inline constexpr std::size_t kScannedBlock = 64;

// What is not a number counts as above, so that the caller can refuse it.
inline bool is_above(float logit, float threshold) { return !(logit <= threshold); }

// Calls `visit` with the first token and the logits of each block that may hold one above
// `threshold`, which `visit` may raise.
template <class Visit>
void for_each_block_above(std::span<const float> logits, const float& threshold, Visit visit) {
  std::size_t begin = 0;
  for (; begin + kScannedBlock <= logits.size(); begin += kScannedBlock) {
    const std::span block = logits.subspan(begin, kScannedBlock);
    int above = 0;
#pragma GCC unroll 16
    for (std::size_t at = 0; at < kScannedBlock; ++at) {
      above += is_above(block[at], threshold) ? 1 : 0;
    }
    if (above > 0) {
      visit(static_cast<Token>(begin), block);
    }
  }
  visit(static_cast<Token>(begin), logits.subspan(begin));
}

} // namespace ssd
