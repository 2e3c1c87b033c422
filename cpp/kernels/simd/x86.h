// Eight-lane vectors on AVX2. Each file that includes this gets a private copy.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace ssd::kernels {
namespace {

struct Ints {
  __m256i v;

  static Ints load(const void* from) {
    return {_mm256_loadu_si256(static_cast<const __m256i*>(from))};
  }
  // The same 16 bytes in both halves.
  static Ints load_twice(const void* from) {
    return {_mm256_broadcastsi128_si256(_mm_loadu_si128(static_cast<const __m128i*>(from)))};
  }
  static Ints load_signed_bytes(const void* from) {
    return {_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from)))};
  }
  static Ints all(std::int32_t value) { return {_mm256_set1_epi32(value)}; }
  void store(void* to) const { _mm256_storeu_si256(static_cast<__m256i*>(to), v); }
};

inline Ints operator+(Ints a, Ints b) { return {_mm256_add_epi32(a.v, b.v)}; }
inline Ints operator-(Ints a, Ints b) { return {_mm256_sub_epi32(a.v, b.v)}; }
inline Ints operator&(Ints a, Ints b) { return {_mm256_and_si256(a.v, b.v)}; }
inline Ints operator|(Ints a, Ints b) { return {_mm256_or_si256(a.v, b.v)}; }
inline Ints operator<<(Ints a, int bits) { return {_mm256_slli_epi32(a.v, bits)}; }
inline Ints operator>>(Ints a, int bits) { return {_mm256_srli_epi32(a.v, bits)}; }
inline Ints operator^(Ints a, Ints b) { return {_mm256_xor_si256(a.v, b.v)}; }
inline Ints lower_and_upper(Ints a, Ints b) { return {_mm256_blend_epi32(a.v, b.v, 0xF0)}; }
inline Ints shift_right_signed(Ints a, int bits) { return {_mm256_srai_epi32(a.v, bits)}; }

inline std::int32_t sum_lanes(Ints a) {
  __m128i sum = _mm_add_epi32(_mm256_castsi256_si128(a.v), _mm256_extracti128_si256(a.v, 1));
  sum = _mm_add_epi32(sum, _mm_unpackhi_epi64(sum, sum));
  return _mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_srli_epi64(sum, 32)));
}

// Narrows 32 values to bytes, in order.
inline Ints to_bytes(const Ints (&values)[4]) {
  const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(values[0].v, values[1].v),
                                           _mm256_packs_epi32(values[2].v, values[3].v));
  return {_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
}

inline void transpose(Ints (&rows)[8]) {
  __m256i pairs[8];
  __m256i quads[8];
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_epi32(rows[i].v, rows[i + 1].v);
    pairs[i + 1] = _mm256_unpackhi_epi32(rows[i].v, rows[i + 1].v);
  }
  for (int i = 0; i < 8; i += 2) {
    const int from = i / 4 * 4 + i / 2 % 2;
    quads[i] = _mm256_unpacklo_epi64(pairs[from], pairs[from + 2]);
    quads[i + 1] = _mm256_unpackhi_epi64(pairs[from], pairs[from + 2]);
  }
  for (int i = 0; i < 4; ++i) {
    rows[i].v = _mm256_permute2x128_si256(quads[i], quads[i + 4], 0x20);
    rows[i + 4].v = _mm256_permute2x128_si256(quads[i], quads[i + 4], 0x31);
  }
}

struct Floats {
  __m256 v;

  static Floats load(const float* from) { return {_mm256_loadu_ps(from)}; }
  static Floats load_halves(const void* from) {
    return {_mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(from)))};
  }
  static Floats all_half(std::int16_t bits) { return {_mm256_cvtph_ps(_mm_set1_epi16(bits))}; }
  static Floats all(float value) { return {_mm256_set1_ps(value)}; }
  void store(float* to) const { _mm256_storeu_ps(to, v); }
  void store_halves(void* to) const {
    _mm_storeu_si128(static_cast<__m128i*>(to), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
  }
};

inline Floats operator+(Floats a, Floats b) { return {_mm256_add_ps(a.v, b.v)}; }
inline Floats operator-(Floats a, Floats b) { return {_mm256_sub_ps(a.v, b.v)}; }
inline Floats operator*(Floats a, Floats b) { return {_mm256_mul_ps(a.v, b.v)}; }
inline Floats multiply_add(Floats a, Floats b, Floats c) {
  return {_mm256_fmadd_ps(a.v, b.v, c.v)};
}
inline Floats max(Floats a, Floats b) { return {_mm256_max_ps(a.v, b.v)}; }
inline Floats abs(Floats a) { return {_mm256_andnot_ps(_mm256_set1_ps(-0.0F), a.v)}; }
inline Floats to_floats(Ints a) { return {_mm256_cvtepi32_ps(a.v)}; }
inline Ints to_nearest(Floats a) { return {_mm256_cvtps_epi32(a.v)}; }
inline Floats from_bits(Ints a) { return {_mm256_castsi256_ps(a.v)}; }

inline bool any_nan(Floats a) {
  return _mm256_movemask_ps(_mm256_cmp_ps(a.v, a.v, _CMP_UNORD_Q)) != 0;
}

inline float max_lane(Floats a) {
  __m128 top = _mm_max_ps(_mm256_castps256_ps128(a.v), _mm256_extractf128_ps(a.v, 1));
  top = _mm_max_ps(top, _mm_movehl_ps(top, top));
  return _mm_cvtss_f32(_mm_max_ss(top, _mm_movehdup_ps(top)));
}

// Lane i is the sum of vector i's lanes, added in the same order for every i.
inline Floats sum_each(const Floats (&a)[8]) {
  const __m256 low = _mm256_hadd_ps(_mm256_hadd_ps(a[0].v, a[1].v), _mm256_hadd_ps(a[2].v, a[3].v));
  const __m256 high =
      _mm256_hadd_ps(_mm256_hadd_ps(a[4].v, a[5].v), _mm256_hadd_ps(a[6].v, a[7].v));
  return {_mm256_add_ps(_mm256_permute2f128_ps(low, high, 0x20),
                        _mm256_permute2f128_ps(low, high, 0x31))};
}

} // namespace
} // namespace ssd::kernels
