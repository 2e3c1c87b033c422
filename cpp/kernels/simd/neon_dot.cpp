#include "kernels/simd/neon.h"

namespace ssd::kernels {
namespace {

// Both factors are signed here. Weights lose their offset on the way in, once for all columns.
template <int Offset, int Vectors> class Dot {
public:
  using Sum = Ints;

  void set(const Ints* activations) {
    for (int i = 0; i < Vectors; ++i) {
      values_[i] = activations[i];
    }
  }

  static Sum start() { return Ints::all(0); }
  void add(Sum& sum, Ints weights, int vector) const {
    const auto dots = [](int32x4_t sums, int32x4_t a, int32x4_t b) {
      const int8x16_t offset = vdupq_n_s8(static_cast<std::int8_t>(Offset));
      return vdotq_s32(sums, vsubq_s8(vreinterpretq_s8_s32(a), offset), vreinterpretq_s8_s32(b));
    };
    sum = {dots(sum.low, weights.low, values_[vector].low),
           dots(sum.high, weights.high, values_[vector].high)};
  }
  static Ints finish(Sum sum) { return sum; }

private:
  Ints values_[Vectors];
};

} // namespace
} // namespace ssd::kernels

#include "kernels/simd/all.h"

namespace ssd::kernels {

extern constexpr KernelSet kNeonKernels = all_kernels("neon");

} // namespace ssd::kernels
