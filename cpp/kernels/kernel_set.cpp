#include "kernels/kernel_set.h"

namespace ssd::kernels {

#if defined(SSD_KERNELS_X86)

extern const KernelSet kAvx2Kernels;

const KernelSet* native_kernels() {
  // Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask about.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return has_avx2 ? &kAvx2Kernels : nullptr;
}

#else

const KernelSet* native_kernels() { return nullptr; }

#endif

} // namespace ssd::kernels
