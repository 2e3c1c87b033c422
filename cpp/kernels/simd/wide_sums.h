// Dot products where one instruction adds four products to a lane: VNNI, and NEON's. Define
// add_dots(sums, weights, values, i) and kTakesUnsignedWeights first.
#pragma once

namespace ssd::kernels {
namespace {

inline constexpr bool kSumsInShorts = false;

inline std::int32_t bias_for(int offset, int low_sum, int high_sum) {
  return -offset * (low_sum + high_sum);
}

template <class F> struct Dot {
  // Smaller weights mean the same with a sign or without.
  static constexpr bool kCentres = F::kOffset == 128 && !kTakesUnsignedWeights;

  static Ints start(std::int32_t bias) {
    return F::kOffset == 0 || kCentres ? Ints{} : Ints{} + bias;
  }
  static Ints operand(Ints weights) {
    return kCentres ? weights ^ as<std::int32_t>(0x80808080U) : weights;
  }

  static Ints first(std::int32_t bias, Ints weights, const std::int8_t* values) {
    return add(start(bias), weights, values, 0);
  }
  static Ints add(Ints sum, Ints weights, const std::int8_t* values, int i) {
    return add_dots(sum, operand(weights), values, i);
  }
  static Floats finish(Ints sum) { return to_floats(sum); }

  static Floats prepare(Ints factor) { return to_floats(factor); }
  static Floats prepare(Floats factor) { return factor; }
  static Floats finish(Ints sum, Floats factor) { return to_floats(sum) * factor; }
};

} // namespace
} // namespace ssd::kernels
