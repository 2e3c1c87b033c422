// Dot products with VNNI, whose one instruction has two encodings. Include x86.h first, and define
// add_dots(sums, unsigned bytes, signed bytes).
#pragma once

namespace ssd::kernels {
namespace {

template <int Offset, int Vectors> class Dot {
public:
  using Sum = __m256i;

  void set(const Ints* activations) {
    __m256i excess = _mm256_setzero_si256();
    for (int i = 0; i < Vectors; ++i) {
      values_[i] = activations[i].v;
      excess = add_dots(excess, _mm256_set1_epi8(static_cast<char>(Offset)), values_[i]);
    }
    bias_ = _mm256_sub_epi32(_mm256_setzero_si256(), excess);
  }

  [[nodiscard]] Sum start() const { return bias_; }
  void add(Sum& sum, Ints weights, int vector) const {
    sum = add_dots(sum, weights.v, values_[vector]);
  }
  static Ints finish(Sum sum) { return {sum}; }

private:
  __m256i values_[Vectors];
  __m256i bias_;
};

} // namespace
} // namespace ssd::kernels
