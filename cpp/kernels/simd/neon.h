// Four lanes, on NEON with its dot product. The functions mean what those in x86_256.h mean.
#pragma once

#include <arm_neon.h>

#define SSD_LANES 4
#include "kernels/simd/vectors.h"

namespace ssd::kernels {
namespace {

inline constexpr int kRegisters = 32;

inline Ints load_bytes(const void* from) {
  const uint8x8_t bytes = vcreate_u8(load<std::uint32_t>(from));
  return as<Ints>(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
}
inline Ints load_shorts(const void* from) { return as<Ints>(vmovl_u16(load<uint16x4_t>(from))); }
inline Floats load_halves(const void* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }
inline void store_bytes(void* to, Ints a) {
  const int16x4_t shorts = vqmovn_s32(a);
  store(to, vget_lane_s32(vreinterpret_s32_s8(vqmovn_s16(vcombine_s16(shorts, shorts))), 0));
}

inline Ints look_up(const std::uint8_t (&table)[16], Ints codes) {
  return as<Ints>(vqtbl1q_u8(vld1q_u8(table), as<uint8x16_t>(codes)));
}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
inline Ints to_nearest(Floats a) { return vcvtnq_s32_f32(a); }
inline std::int32_t sum_lanes(Ints a) { return vaddvq_s32(a); }
inline std::int32_t max_lane(Ints a) { return vmaxvq_s32(a); }
inline float max_lane(Floats a) { return vmaxvq_f32(a); }

inline Ints load_quads(const std::byte* const* rows, int offset) {
  return load<Ints>(rows[0] + offset);
}
inline Ints zip_low(Ints a, Ints b) { return vzip1q_s32(a, b); }
inline Ints zip_high(Ints a, Ints b) { return vzip2q_s32(a, b); }
inline Ints zip_low_shorts(Ints a, Ints b) {
  return as<Ints>(vzip1q_s16(as<int16x8_t>(a), as<int16x8_t>(b)));
}
inline Ints zip_high_shorts(Ints a, Ints b) {
  return as<Ints>(vzip2q_s16(as<int16x8_t>(a), as<int16x8_t>(b)));
}
inline Ints widen_and_multiply(const void* bytes, std::int16_t factor) {
  return as<Ints>(vmulq_n_s16(vmovl_s8(load<int8x8_t>(bytes)), factor));
}

// The two halves of a pair are added only at the end.
struct PairSums {
  int32x4_t low;
  int32x4_t high;
};
inline PairSums add_pairs(PairSums sums, Ints a, Ints b) {
  const auto x = as<int16x8_t>(a);
  const auto y = as<int16x8_t>(b);
  return {.low = vmlal_s16(sums.low, vget_low_s16(x), vget_low_s16(y)),
          .high = vmlal_high_s16(sums.high, x, y)};
}
inline Ints total_of(PairSums sums) { return vpaddq_s32(sums.low, sums.high); }

inline constexpr bool kTakesUnsignedWeights = false;

// One load serves four of these. The instruction wants its lane spelt out.
inline Ints add_dots(Ints sums, Ints weights, const std::int8_t* values, int i) {
  const int8x16_t sixteen = vld1q_s8(values + i / 4 * 16);
  const auto bytes = as<int8x16_t>(weights);
  switch (i % 4) {
  case 0:
    return vdotq_laneq_s32(sums, bytes, sixteen, 0);
  case 1:
    return vdotq_laneq_s32(sums, bytes, sixteen, 1);
  case 2:
    return vdotq_laneq_s32(sums, bytes, sixteen, 2);
  default:
    return vdotq_laneq_s32(sums, bytes, sixteen, 3);
  }
}

} // namespace
} // namespace ssd::kernels

#include "kernels/simd/wide_sums.h"
