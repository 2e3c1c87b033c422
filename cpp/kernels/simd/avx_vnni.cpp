#include "kernels/simd/x86_256.h"

namespace {
__m256i add_byte_quads(__m256i sums, __m256i a, __m256i b) {
  return _mm256_dpbusd_avx_epi32(sums, a, b);
}
} // namespace

#include "kernels/simd/vnni.h"

#include "kernels/simd/all.h"

namespace ssd::kernels {

extern constexpr KernelSet kAvxVnniKernels = all_kernels("avx-vnni");
} // namespace ssd::kernels
