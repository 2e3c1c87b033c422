#include "kernels/kernel_set.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <vector>

#include "platform/machine.h"

namespace ssd::kernels {

extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvxVnniKernels;
extern const KernelSet kAvx512Kernels;
extern const KernelSet kAvx512VnniKernels;
extern const KernelSet kNeonKernels;
extern const KernelSet kNeonI8mmKernels;

namespace {

std::vector<const KernelSet*> supported_sets() {
  std::vector<const KernelSet*> sets;
  [[maybe_unused]] const auto add_if = [&](bool supported, const KernelSet& set) {
    if (supported) {
      sets.push_back(&set);
    }
  };
#ifdef SSD_HAS_AVX2
  // Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask about.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  [[maybe_unused]] const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw");
#ifdef SSD_HAS_AVX512_VNNI
  add_if(avx512 && __builtin_cpu_supports("avx512vnni"), kAvx512VnniKernels);
#endif
#ifdef SSD_HAS_AVX512
  add_if(avx512, kAvx512Kernels);
#endif
#ifdef SSD_HAS_AVX_VNNI
  unsigned features[4] = {};
  __get_cpuid_count(7, 1, features, features + 1, features + 2, features + 3);
  add_if(avx2 && (features[0] & bit_AVXVNNI) != 0, kAvxVnniKernels);
#endif
  add_if(avx2, kAvx2Kernels);
#elif defined(SSD_HAS_NEON_DOT)
  const ArmFeatures arm = arm_features();
#ifdef SSD_HAS_NEON_I8MM
  add_if(arm.dot_product && arm.i8mm, kNeonI8mmKernels);
#endif
  add_if(arm.dot_product, kNeonKernels);
#endif
  return sets;
}

} // namespace

const KernelSet& fitting(const KernelSet* kernels, int size) {
  return size % kernels->lanes == 0 ? *kernels : *kernels->narrower;
}

const KernelSet* native_kernels(int rank) {
  const std::vector<const KernelSet*> sets = supported_sets();
  return rank < std::ssize(sets) ? sets[rank] : nullptr;
}

} // namespace ssd::kernels
