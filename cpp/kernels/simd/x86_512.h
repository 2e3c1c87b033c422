// Sixteen lanes, on AVX-512. The functions mean what those in x86_256.h mean.
#pragma once

// GCC 12 warns of the undefined vectors that its own header uses.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#define SSD_LANES 16
#include "kernels/simd/vectors.h"

namespace ssd::kernels {
namespace {

inline constexpr int kRegisters = 32;

inline __m512i raw(Ints a) { return as<__m512i>(a); }

inline Ints load_bytes(const void* from) {
  return as<Ints>(_mm512_cvtepu8_epi32(load<__m128i>(from)));
}
inline Ints load_shorts(const void* from) {
  return as<Ints>(_mm512_cvtepu16_epi32(load<__m256i>(from)));
}
inline Floats load_halves(const void* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
inline void store_bytes(void* to, Ints a) { store(to, _mm512_cvtsepi32_epi8(raw(a))); }

inline Ints look_up(const std::uint8_t (&table)[16], Ints codes) {
  return as<Ints>(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(table)), raw(codes)));
}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
inline Ints to_nearest(Floats a) { return as<Ints>(_mm512_cvtps_epi32(a)); }

inline std::int32_t sum_lanes(Ints a) {
  auto sum = as<Words>(a);
  sum += as<Words>(_mm512_shuffle_i32x4(as<__m512i>(sum), as<__m512i>(sum), 0x4E));
  sum += as<Words>(_mm512_shuffle_i32x4(as<__m512i>(sum), as<__m512i>(sum), 0xB1));
  sum += as<Words>(_mm512_shuffle_epi32(as<__m512i>(sum), _MM_PERM_BADC));
  return as<std::int32_t>(sum[0] + sum[1]);
}
inline std::int32_t max_lane(Ints a) { return _mm512_reduce_max_epi32(raw(a)); }
inline float max_lane(Floats a) { return _mm512_reduce_max_ps(a); }

inline Ints load_quads(const std::byte* const* rows, int offset) {
  const auto half = [&](int row) {
    return _mm256_set_m128i(load<__m128i>(rows[row + 4] + offset),
                            load<__m128i>(rows[row] + offset));
  };
  return as<Ints>(_mm512_inserti64x4(_mm512_castsi256_si512(half(0)), half(8), 1));
}
inline Ints zip_low(Ints a, Ints b) { return as<Ints>(_mm512_unpacklo_epi32(raw(a), raw(b))); }
inline Ints zip_high(Ints a, Ints b) { return as<Ints>(_mm512_unpackhi_epi32(raw(a), raw(b))); }
inline Ints zip_low_shorts(Ints a, Ints b) {
  return as<Ints>(_mm512_unpacklo_epi16(raw(a), raw(b)));
}
inline Ints zip_high_shorts(Ints a, Ints b) {
  return as<Ints>(_mm512_unpackhi_epi16(raw(a), raw(b)));
}
inline Ints widen_and_multiply(const void* bytes, std::int16_t factor) {
  return as<Ints>(
      _mm512_mullo_epi16(_mm512_cvtepi8_epi16(load<__m256i>(bytes)), _mm512_set1_epi16(factor)));
}

using PairSums = Ints;
inline PairSums add_pairs(PairSums sums, Ints a, Ints b) {
#ifdef __AVX512VNNI__
  sums = as<Ints>(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
#else
  sums = as<Ints>(_mm512_add_epi32(raw(sums), _mm512_madd_epi16(raw(a), raw(b))));
#endif
  asm("" : "+v"(sums));
  return sums;
}
inline Ints total_of(PairSums sums) { return sums; }

inline Ints add_shorts(Ints a, Ints b) { return as<Ints>(_mm512_add_epi16(raw(a), raw(b))); }
inline Ints multiply_byte_pairs(Ints unsigned_bytes, Ints signed_bytes) {
  return as<Ints>(_mm512_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
}
inline Ints multiply_short_pairs(Ints a, Ints b) {
  return as<Ints>(_mm512_madd_epi16(raw(a), raw(b)));
}
inline Ints repeat_low_shorts(Ints a) {
  return as<Ints>(_mm512_shuffle_epi8(
      raw(a), _mm512_set4_epi32(0x0D0C0D0C, 0x09080908, 0x05040504, 0x01000100)));
}
inline Ints abs_bytes(Ints a) { return as<Ints>(_mm512_abs_epi8(raw(a))); }
inline Ints negate_bytes_where_negative(Ints a, Ints signs) {
  return as<Ints>(_mm512_mask_sub_epi8(raw(a), _mm512_movepi8_mask(raw(signs)),
                                       _mm512_setzero_si512(), raw(a)));
}

} // namespace
} // namespace ssd::kernels
