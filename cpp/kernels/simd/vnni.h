// Dot products with VNNI, whose one instruction has several encodings. Include the vectors first,
// and define add_byte_quads(sums, unsigned bytes, signed bytes).
#pragma once

namespace ssd::kernels {
namespace {

inline constexpr bool kTakesUnsignedWeights = true;

inline Ints add_dots(Ints sums, Ints weights, const std::int8_t* values, int i) {
  const Ints four = Ints{} + load<std::int32_t>(values + 4 * i);
  return as<Ints>(add_byte_quads(raw(sums), raw(weights), raw(four)));
}

} // namespace
} // namespace ssd::kernels

#include "kernels/simd/wide_sums.h"
