// Eight-lane vectors on NEON, as pairs of registers. They mean what those in x86.h mean.
#pragma once

#include <arm_neon.h>

#include <cstdint>

namespace ssd::kernels {
namespace {

struct Ints {
  int32x4_t low;
  int32x4_t high;

  static Ints load(const void* from) {
    return {load_four(from), load_four(static_cast<const std::int8_t*>(from) + 16)};
  }
  static Ints load_twice(const void* from) { return {load_four(from), load_four(from)}; }
  static Ints load_signed_bytes(const void* from) {
    const int16x8_t wide = vmovl_s8(vld1_s8(static_cast<const std::int8_t*>(from)));
    return {vmovl_s16(vget_low_s16(wide)), vmovl_high_s16(wide)};
  }
  static Ints all(std::int32_t value) { return {vdupq_n_s32(value), vdupq_n_s32(value)}; }
  void store(void* to) const {
    vst1q_s8(static_cast<std::int8_t*>(to), vreinterpretq_s8_s32(low));
    vst1q_s8(static_cast<std::int8_t*>(to) + 16, vreinterpretq_s8_s32(high));
  }

  static int32x4_t load_four(const void* from) {
    return vreinterpretq_s32_s8(vld1q_s8(static_cast<const std::int8_t*>(from)));
  }
};

inline Ints operator+(Ints a, Ints b) {
  return {vaddq_s32(a.low, b.low), vaddq_s32(a.high, b.high)};
}
inline Ints operator-(Ints a, Ints b) {
  return {vsubq_s32(a.low, b.low), vsubq_s32(a.high, b.high)};
}
inline Ints operator&(Ints a, Ints b) { return {a.low & b.low, a.high & b.high}; }
inline Ints operator|(Ints a, Ints b) { return {a.low | b.low, a.high | b.high}; }
inline Ints operator^(Ints a, Ints b) { return {a.low ^ b.low, a.high ^ b.high}; }
inline Ints operator<<(Ints a, int bits) {
  const auto shift = [=](int32x4_t v) {
    return vreinterpretq_s32_u32(vreinterpretq_u32_s32(v) << bits);
  };
  return {shift(a.low), shift(a.high)};
}
inline Ints operator>>(Ints a, int bits) {
  const auto shift = [=](int32x4_t v) {
    return vreinterpretq_s32_u32(vreinterpretq_u32_s32(v) >> bits);
  };
  return {shift(a.low), shift(a.high)};
}
inline Ints shift_right_signed(Ints a, int bits) { return {a.low >> bits, a.high >> bits}; }
inline Ints lower_and_upper(Ints a, Ints b) { return {a.low, b.high}; }
inline std::int32_t sum_lanes(Ints a) { return vaddvq_s32(vaddq_s32(a.low, a.high)); }

inline Ints to_bytes(const Ints (&values)[4]) {
  const auto halves = [](Ints a) { return vqmovn_high_s32(vqmovn_s32(a.low), a.high); };
  const auto bytes = [&](Ints a, Ints b) {
    return vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(halves(a)), halves(b)));
  };
  return {bytes(values[0], values[1]), bytes(values[2], values[3])};
}

// Three perfect shuffles transpose eight by eight.
inline void transpose(Ints (&rows)[8]) {
  for (int round = 0; round < 3; ++round) {
    Ints mixed[8];
    for (int i = 0; i < 4; ++i) {
      const Ints a = rows[i];
      const Ints b = rows[i + 4];
      mixed[2 * i] = {vzip1q_s32(a.low, b.low), vzip2q_s32(a.low, b.low)};
      mixed[2 * i + 1] = {vzip1q_s32(a.high, b.high), vzip2q_s32(a.high, b.high)};
    }
    for (int i = 0; i < 8; ++i) {
      rows[i] = mixed[i];
    }
  }
}

struct Floats {
  float32x4_t low;
  float32x4_t high;

  static Floats load(const float* from) { return {vld1q_f32(from), vld1q_f32(from + 4)}; }
  static Floats load_halves(const void* from) {
    const float16x8_t halves = vreinterpretq_f16_s32(Ints::load_four(from));
    return {vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
  }
  static Floats all_half(std::int16_t bits) {
    const float32x4_t four = vcvt_f32_f16(vreinterpret_f16_s16(vdup_n_s16(bits)));
    return {four, four};
  }
  static Floats all(float value) { return {vdupq_n_f32(value), vdupq_n_f32(value)}; }
  void store(float* to) const {
    vst1q_f32(to, low);
    vst1q_f32(to + 4, high);
  }
  void store_halves(void* to) const {
    vst1q_s8(static_cast<std::int8_t*>(to),
             vreinterpretq_s8_f16(vcvt_high_f16_f32(vcvt_f16_f32(low), high)));
  }
};

inline Floats operator+(Floats a, Floats b) { return {a.low + b.low, a.high + b.high}; }
inline Floats operator-(Floats a, Floats b) { return {a.low - b.low, a.high - b.high}; }
inline Floats operator*(Floats a, Floats b) { return {a.low * b.low, a.high * b.high}; }
inline Floats multiply_add(Floats a, Floats b, Floats c) {
  return {vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}
inline Floats max(Floats a, Floats b) {
  return {vmaxq_f32(a.low, b.low), vmaxq_f32(a.high, b.high)};
}
inline Floats abs(Floats a) { return {vabsq_f32(a.low), vabsq_f32(a.high)}; }
inline Floats to_floats(Ints a) { return {vcvtq_f32_s32(a.low), vcvtq_f32_s32(a.high)}; }
inline Ints to_nearest(Floats a) { return {vcvtnq_s32_f32(a.low), vcvtnq_s32_f32(a.high)}; }
inline Floats from_bits(Ints a) {
  return {vreinterpretq_f32_s32(a.low), vreinterpretq_f32_s32(a.high)};
}
inline float max_lane(Floats a) { return vmaxvq_f32(vmaxq_f32(a.low, a.high)); }
inline bool any_nan(Floats a) { return __builtin_isnan(max_lane(a)) != 0; }

inline Floats sum_each(const Floats (&a)[8]) {
  const auto four = [](const Floats* v) {
    return vpaddq_f32(vpaddq_f32(v[0].low + v[0].high, v[1].low + v[1].high),
                      vpaddq_f32(v[2].low + v[2].high, v[3].low + v[3].high));
  };
  return {four(a), four(a + 4)};
}

} // namespace
} // namespace ssd::kernels
