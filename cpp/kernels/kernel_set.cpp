#include "kernels/kernel_set.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ssd::kernels {

extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvxVnniKernels;
extern const KernelSet kAvx512VnniKernels;
extern const KernelSet kNeonKernels;

const KernelSet* native_kernels() {
#ifdef SSD_HAS_AVX2
  // Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    return nullptr;
  }
#ifdef SSD_HAS_AVX512_VNNI
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vl")) {
    return &kAvx512VnniKernels;
  }
#endif
#ifdef SSD_HAS_AVX_VNNI
  unsigned features[4] = {};
  if (__get_cpuid_count(7, 1, features, features + 1, features + 2, features + 3) != 0 &&
      (features[0] & bit_AVXVNNI) != 0) {
    return &kAvxVnniKernels;
  }
#endif
  return &kAvx2Kernels;
#elif defined(SSD_HAS_NEON_DOT) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? &kNeonKernels : nullptr;
#elif defined(SSD_HAS_NEON_DOT) && defined(__APPLE__)
  return &kNeonKernels;
#else
  return nullptr;
#endif
}

} // namespace ssd::kernels
