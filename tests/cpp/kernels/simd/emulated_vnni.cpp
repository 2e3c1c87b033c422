// The VNNI kernels with their one instruction spelt out in AVX2, for machines without it.
#include "kernels/simd/x86_256.h"

namespace {
__m256i add_byte_quads(__m256i sums, __m256i a, __m256i b) {
  const auto even = [](__m256i bytes) { return _mm256_slli_epi16(bytes, 8); };
  const auto high_products = [](__m256i u, __m256i s) {
    return _mm256_madd_epi16(_mm256_srli_epi16(u, 8), _mm256_srai_epi16(s, 8));
  };
  return _mm256_add_epi32(sums,
                          _mm256_add_epi32(high_products(a, b), high_products(even(a), even(b))));
}
} // namespace

#include "kernels/simd/vnni.h"

#include "kernels/simd/all.h"

namespace ssd::kernels {
extern constexpr KernelSet kEmulatedVnniKernels = all_kernels("emulated-vnni");
} // namespace ssd::kernels
