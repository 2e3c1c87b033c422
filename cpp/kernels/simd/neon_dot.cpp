#include "kernels/simd/neon.h"

#include "kernels/simd/all.h"

namespace ssd::kernels {

extern constexpr KernelSet kNeonKernels = all_kernels("neon");
} // namespace ssd::kernels
