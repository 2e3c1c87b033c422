#include "kernels/simd/x86_256.h"

#include "kernels/simd/byte_pairs.h"

#include "kernels/simd/all.h"

namespace ssd::kernels {

extern constexpr KernelSet kAvx2Kernels = all_kernels("avx2");
} // namespace ssd::kernels
