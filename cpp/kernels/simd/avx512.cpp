#include "kernels/simd/x86_512.h"

#include "kernels/simd/byte_pairs.h"

#include "kernels/simd/all.h"

namespace ssd::kernels {
extern const KernelSet kAvx2Kernels;
extern constexpr KernelSet kAvx512Kernels = all_kernels("avx512", &kAvx2Kernels);
} // namespace ssd::kernels
