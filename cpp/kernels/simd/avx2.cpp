#include "kernels/simd/x86.h"

namespace ssd::kernels {
namespace {

__m256i widen(__m256i halves) { return _mm256_madd_epi16(halves, _mm256_set1_epi16(1)); }

// AVX2 adds products in the two 16-bit halves of a lane. Each half starts from a bias that cancels
// the weights' offset, so its sum may wrap on the way but ends in range.
template <int Offset, int Vectors> class Dot {
  static_assert((Offset == 0 ? 15 : Offset) * 127 * 2 * Vectors <= INT16_MAX);

public:
  using Sum = __m256i;

  void set(const Ints* activations) {
    bias_ = _mm256_setzero_si256();
    for (int i = 0; i < Vectors; ++i) {
      values_[i] = activations[i].v;
      bias_ = _mm256_sub_epi16(bias_, _mm256_maddubs_epi16(_mm256_set1_epi8(Offset), values_[i]));
    }
  }

  [[nodiscard]] Sum start() const { return Offset == 0 ? _mm256_setzero_si256() : bias_; }
  void add(Sum& sum, Ints weights, int vector) const {
    sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(weights.v, values_[vector]));
    asm volatile("" : "+x"(sum)); // or the compiler computes all the terms first, and spills them
  }
  static Ints finish(Sum sum) { return {widen(sum)}; }

private:
  __m256i values_[Vectors];
  __m256i bias_;
};

// With full bytes, a pair of products fits in 16 bits only if the weights are centred. Their signs
// then move to the activations, because one side has to be unsigned.
template <> class Dot<128, 8> {
public:
  using Sum = __m256i;

  void set(const Ints* activations) {
    for (int i = 0; i < 8; ++i) {
      values_[i] = activations[i].v;
    }
  }

  static Sum start() { return _mm256_setzero_si256(); }
  void add(Sum& sum, Ints weights, int vector) const {
    const __m256i centred = _mm256_xor_si256(weights.v, _mm256_set1_epi8(-128));
    const __m256i pairs =
        _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8(values_[vector], centred));
    sum = _mm256_add_epi32(sum, widen(pairs));
    asm volatile("" : "+x"(sum));
  }
  static Ints finish(Sum sum) { return {sum}; }

private:
  __m256i values_[8];
};

} // namespace
} // namespace ssd::kernels

#include "kernels/simd/all.h"

namespace ssd::kernels {

extern constexpr KernelSet kAvx2Kernels = all_kernels("avx2");

} // namespace ssd::kernels
