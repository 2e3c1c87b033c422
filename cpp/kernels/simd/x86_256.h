// Eight lanes, on AVX2.
#pragma once

#include <immintrin.h>

#define SSD_LANES 8
#include "kernels/simd/vectors.h"

namespace ssd::kernels {
namespace {

inline constexpr int kRegisters = 16;

inline __m256i raw(Ints a) { return as<__m256i>(a); }

inline Ints load_bytes(const void* from) {
  return as<Ints>(_mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
}
inline Ints load_shorts(const void* from) {
  return as<Ints>(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}
inline Floats load_halves(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
inline void store_bytes(void* to, Ints a) {
  const __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128(raw(a)), _mm256_extracti128_si256(raw(a), 1));
  _mm_storel_epi64(static_cast<__m128i*>(to), _mm_packs_epi16(shorts, shorts));
}

// Replaces each byte, which is below 16, by that entry of the table.
inline Ints look_up(const std::uint8_t (&table)[16], Ints codes) {
  return as<Ints>(
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), raw(codes)));
}

inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Ints to_nearest(Floats a) { return as<Ints>(_mm256_cvtps_epi32(a)); }

inline std::int32_t sum_lanes(Ints a) {
  __m128i sum = _mm_add_epi32(_mm256_castsi256_si128(raw(a)), _mm256_extracti128_si256(raw(a), 1));
  sum = _mm_add_epi32(sum, _mm_unpackhi_epi64(sum, sum));
  return _mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_srli_epi64(sum, 32)));
}

inline float max_lane(Floats a) {
  __m128 top = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
  top = _mm_max_ps(top, _mm_movehl_ps(top, top));
  return _mm_cvtss_f32(_mm_max_ss(top, _mm_movehdup_ps(top)));
}

inline std::int32_t max_lane(Ints a) {
  __m128i top = _mm_max_epi32(_mm256_castsi256_si128(raw(a)), _mm256_extracti128_si256(raw(a), 1));
  top = _mm_max_epi32(top, _mm_unpackhi_epi64(top, top));
  return _mm_cvtsi128_si32(_mm_max_epi32(top, _mm_srli_epi64(top, 32)));
}

// What attention is made of.

// Each 16 bytes of the result come from one of the rows, at every fourth of those.
inline Ints load_quads(const std::byte* const* rows, int offset) {
  return as<Ints>(
      _mm256_set_m128i(load<__m128i>(rows[4] + offset), load<__m128i>(rows[0] + offset)));
}
// These interleave the lanes of the low or the high halves of each 16 bytes.
inline Ints zip_low(Ints a, Ints b) { return as<Ints>(_mm256_unpacklo_epi32(raw(a), raw(b))); }
inline Ints zip_high(Ints a, Ints b) { return as<Ints>(_mm256_unpackhi_epi32(raw(a), raw(b))); }
inline Ints zip_low_shorts(Ints a, Ints b) {
  return as<Ints>(_mm256_unpacklo_epi16(raw(a), raw(b)));
}
inline Ints zip_high_shorts(Ints a, Ints b) {
  return as<Ints>(_mm256_unpackhi_epi16(raw(a), raw(b)));
}
// Returns a vector of 16-bit products of signed bytes.
inline Ints widen_and_multiply(const void* bytes, std::int16_t factor) {
  return as<Ints>(
      _mm256_mullo_epi16(_mm256_cvtepi8_epi16(load<__m128i>(bytes)), _mm256_set1_epi16(factor)));
}

// Each lane adds up the products of its pairs of 16-bit integers.
using PairSums = Ints;
inline PairSums add_pairs(PairSums sums, Ints a, Ints b) {
  sums = as<Ints>(_mm256_add_epi32(raw(sums), _mm256_madd_epi16(raw(a), raw(b))));
  asm("" : "+x"(sums)); // Otherwise the compiler computes all of the terms first, and spills them.
  return sums;
}
inline Ints total_of(PairSums sums) { return sums; }

// What the dot products are made of.

inline Ints add_shorts(Ints a, Ints b) { return as<Ints>(_mm256_add_epi16(raw(a), raw(b))); }
inline Ints multiply_byte_pairs(Ints unsigned_bytes, Ints signed_bytes) {
  return as<Ints>(_mm256_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
}
inline Ints multiply_short_pairs(Ints a, Ints b) {
  return as<Ints>(_mm256_madd_epi16(raw(a), raw(b)));
}
inline Ints repeat_low_shorts(Ints a) {
  return as<Ints>(_mm256_shuffle_epi8(
      raw(a),
      _mm256_broadcastsi128_si256(_mm_setr_epi32(0x01000100, 0x05040504, 0x09080908, 0x0D0C0D0C))));
}
inline Ints abs_bytes(Ints a) { return as<Ints>(_mm256_abs_epi8(raw(a))); }
inline Ints negate_bytes_where_negative(Ints a, Ints signs) {
  return as<Ints>(_mm256_sign_epi8(raw(a), raw(signs)));
}

} // namespace
} // namespace ssd::kernels
