// Dot products on x86 without VNNI. Include the vectors first; dots.h says what Dot must do.
#pragma once

namespace ssd::kernels {
namespace {

// Products are added in the two 16-bit halves of a lane. Each half starts from a bias that cancels
// the weights' offset, so its sum may wrap on the way but ends in range.
inline constexpr bool kSumsInShorts = true;

inline std::int32_t bias_for(int offset, int low_sum, int high_sum) {
  return as<std::int32_t>(static_cast<std::uint16_t>(-offset * low_sum) |
                          static_cast<std::uint32_t>(-offset * high_sum) << 16);
}

inline Ints four_at(const std::int8_t* values, int i) {
  return Ints{} + load<std::int32_t>(values + 4 * i);
}

// Or the compiler computes all of a sum's terms first, and spills them.
inline Ints settled(Ints sum) {
  asm volatile("" : "+v"(sum));
  return sum;
}

inline Ints widen(Ints shorts) { return multiply_short_pairs(shorts, Ints{} + 0x00010001); }

template <class F> struct Dot {
  static Ints first(std::int32_t bias, Ints weights, const std::int8_t* values) {
    return F::kOffset == 0 ? settled(multiply_byte_pairs(weights, four_at(values, 0)))
                           : add(Ints{} + bias, weights, values, 0);
  }
  static Ints add(Ints sum, Ints weights, const std::int8_t* values, int i) {
    return settled(add_shorts(sum, multiply_byte_pairs(weights, four_at(values, i))));
  }
  static Floats finish(Ints sum) { return to_floats(widen(sum)); }

  // Widening multiplies for free.
  static Ints prepare(Ints factor) { return repeat_low_shorts(factor); }
  static Floats finish(Ints sum, Ints factor) {
    return to_floats(multiply_short_pairs(sum, factor));
  }
  static Floats prepare(Floats factor) { return factor; }
  static Floats finish(Ints sum, Floats factor) { return finish(sum) * factor; }
};

// With full bytes, a pair of products fits in 16 bits only if the weights are centred. Their signs
// then move to the activations, because one side has to be unsigned.
template <class F>
  requires(F::kOffset == 128 && !F::kBoundsInput)
struct Dot<F> {
  static Ints first(std::int32_t /*bias*/, Ints weights, const std::int8_t* values) {
    return add(Ints{}, weights, values, 0);
  }
  static Ints add(Ints sum, Ints weights, const std::int8_t* values, int i) {
    const Ints centred = weights ^ as<std::int32_t>(0x80808080U);
    const Ints activations = negate_bytes_where_negative(four_at(values, i), centred);
    return settled(sum + widen(multiply_byte_pairs(abs_bytes(centred), activations)));
  }
  static Floats finish(Ints sum) { return to_floats(sum); }
};

} // namespace
} // namespace ssd::kernels
