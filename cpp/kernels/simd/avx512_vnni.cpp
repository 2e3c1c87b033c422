#include "kernels/simd/x86_512.h"

namespace {
__m512i add_byte_quads(__m512i sums, __m512i a, __m512i b) {
  return _mm512_dpbusd_epi32(sums, a, b);
}
} // namespace

#include "kernels/simd/vnni.h"

#include "kernels/simd/all.h"

namespace ssd::kernels {
extern const KernelSet kAvx2Kernels;
extern constexpr KernelSet kAvx512VnniKernels = all_kernels("avx512-vnni", &kAvx2Kernels);
} // namespace ssd::kernels
