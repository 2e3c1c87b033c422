// How much of a model our kernels can multiply, judged by its header.
#pragma once

#include <vector>

#include "kernels/kernel_set.h"
#include "llama/header.h"

namespace ssd::llama {

struct Coverage {
  double share = 0; // of the matrices' bytes
  std::vector<TensorInfo> uncovered;
  std::size_t growth = 0; // The packed matrices take this many bytes more than the file's.
};

Coverage coverage_of(const Header& header, const kernels::KernelSet& kernels);

} // namespace ssd::llama
