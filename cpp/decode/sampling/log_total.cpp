#include "decode/sampling/log_total.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "decode/sampling/scan.h"

namespace ssd {
namespace {

// A whole vocabulary this far below the best would add less than a millionth.
constexpr float kNegligible = -28;

// For x between kNegligible and zero. Unlike std::exp, compilers can vectorize it.
float quick_exp(float x) {
  constexpr float kRounder = 0x1.8p23F; // Adding it leaves the nearest integer in the low bits.
  constexpr std::array kTaylor{1.5403530e-4F, 1.3333558e-3F, 9.6181291e-3F,
                               5.5504109e-2F, 2.4022651e-1F, std::numbers::ln2_v<float>,
                               1.0F};
  const float power = x * std::numbers::log2e_v<float>;
  const float rounded = power + kRounder;
  const float fraction = power - (rounded - kRounder);
  float series = 0;
  for (const float coefficient : kTaylor) {
    series = series * fraction + coefficient;
  }
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(series) +
                              (std::bit_cast<std::uint32_t>(rounded) << 23));
}

} // namespace

double log_total_of(std::span<const float> logits, float best) {
  const float least = best + kNegligible;
  double total = 0;
  for_each_block_above(logits, least, [&](Token /*first*/, std::span<const float> block) {
    std::array<float, kScannedBlock> terms{};
    for (std::size_t at = 0; at < block.size(); ++at) {
      const std::uint32_t mask = block[at] > least ? ~0U : 0;
      terms[at] =
          std::bit_cast<float>(std::bit_cast<std::uint32_t>(quick_exp(block[at] - best)) & mask);
    }
    // One running sum could not be vectorized.
    for (std::size_t half = kScannedBlock / 2; half > 0; half /= 2) {
      for (std::size_t at = 0; at < half; ++at) {
        terms[at] += terms[half + at];
      }
    }
    total += terms.front();
  });
  return best + std::log(std::max(1.0, total));
}

} // namespace ssd
