// Include an instruction set first.
#pragma once

#include "kernels/kernel_set.h"
#include "kernels/simd/attention.h"
#include "kernels/simd/matrix.h"
#include "kernels/simd/scan.h"

namespace ssd::kernels {
namespace {

constexpr KernelSet all_kernels(const char* name, const KernelSet* narrower = nullptr) {
  return {.name = name,
          .lanes = kLanes,
          .narrower = narrower,
          .matrix = matrix_kernels,
          .attend = attend,
          .attention_scratch = attention_scratch,
          .write_cell = write_cell,
          .scan = scan,
          .tanh = tanh_row,
          .gelu = gelu_row};
}

} // namespace
} // namespace ssd::kernels
