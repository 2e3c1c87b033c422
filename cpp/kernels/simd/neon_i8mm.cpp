#include "kernels/simd/neon.h"

#include "kernels/simd/i8mm.h"

#include "kernels/simd/all.h"

namespace ssd::kernels {

extern constexpr KernelSet kNeonI8mmKernels = all_kernels("neon-i8mm");
} // namespace ssd::kernels
