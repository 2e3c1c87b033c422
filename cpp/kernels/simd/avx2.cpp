#include "kernels/simd/x86.h"

namespace ssd::kernels {
namespace {

// AVX2 adds products in the two 16-bit halves of a lane. Each half starts from a bias that cancels
// the weights' offset, so its sum may wrap on the way but ends in range.
template <int Offset, int Vectors> class HalfLaneDot {
public:
  using Sum = __m256i;

  void set(const Ints* activations) {
    bias_ = _mm256_setzero_si256();
    for (int i = 0; i < Vectors; ++i) {
      values_[i] = activations[i].v;
      bias_ = _mm256_sub_epi16(
          bias_, _mm256_maddubs_epi16(_mm256_set1_epi8(static_cast<char>(Offset)), values_[i]));
    }
  }

  [[nodiscard]] Sum start() const { return Offset == 0 ? _mm256_setzero_si256() : bias_; }
  void add(Sum& sum, Ints weights, int vector) const {
    sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(weights.v, values_[vector]));
    asm volatile("" : "+x"(sum)); // or the compiler computes all the terms first, and spills them
  }
  static Ints finish(Sum sum, std::int16_t factor = 1) {
    return {_mm256_madd_epi16(sum, _mm256_set1_epi16(factor))};
  }

private:
  __m256i values_[Vectors];
  __m256i bias_;
};

template <int Offset, int Vectors> class Dot : public HalfLaneDot<Offset, Vectors> {
  static_assert((Offset == 0 ? 15 : Offset) * 127 * 2 * Vectors <= INT16_MAX);
};

// Products of full bytes overflow 16 bits, so each activation is split into two nibbles.
template <> class Dot<128, 8> {
  using Nibbles = HalfLaneDot<128, 8>;

public:
  struct Sum {
    Nibbles::Sum low;
    Nibbles::Sum high;
  };

  void set(const Ints* activations) {
    const __m256i eight = _mm256_set1_epi8(8);
    const __m256i nibble = _mm256_set1_epi8(15);
    Ints low[8];
    Ints high[8];
    for (int i = 0; i < 8; ++i) {
      const __m256i shifted = _mm256_xor_si256(activations[i].v, _mm256_set1_epi8(-128));
      low[i].v = _mm256_and_si256(shifted, nibble);
      high[i].v = _mm256_sub_epi8(_mm256_and_si256(_mm256_srli_epi16(shifted, 4), nibble), eight);
    }
    low_.set(low);
    high_.set(high);
  }

  [[nodiscard]] Sum start() const { return {.low = low_.start(), .high = high_.start()}; }
  void add(Sum& sum, Ints weights, int vector) const {
    low_.add(sum.low, weights, vector);
    high_.add(sum.high, weights, vector);
  }
  static Ints finish(Sum sum) { return Nibbles::finish(sum.low) + Nibbles::finish(sum.high, 16); }

private:
  Nibbles low_;
  Nibbles high_;
};

} // namespace
} // namespace ssd::kernels

#include "kernels/simd/all.h"

namespace ssd::kernels {

extern constexpr KernelSet kAvx2Kernels = all_kernels("avx2");

} // namespace ssd::kernels
