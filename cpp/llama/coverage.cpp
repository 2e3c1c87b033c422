#include "llama/coverage.h"

#include <algorithm>

namespace ssd::llama {

Coverage coverage_of(const Header& header, const kernels::KernelSet& kernels) {
  // Embeddings are only looked up, unless they serve as the output too.
  const bool has_output =
      std::ranges::find(header.tensors, "output.weight", &TensorInfo::name) != header.tensors.end();
  Coverage coverage;
  std::size_t covered = 0;
  std::size_t total = 0;
  for (const TensorInfo& tensor : header.tensors) {
    if (tensor.rows == 1 || (has_output && tensor.name == "token_embd.weight")) {
      continue;
    }
    total += tensor.bytes;
    if (const kernels::MatrixKernels* matrix = kernels.matrix(tensor.type)) {
      covered += tensor.bytes;
      const std::size_t in_file = ggml_type_size(tensor.type) * matrix->panel_rows;
      const std::size_t packed = matrix->scale_bytes + matrix->planes * matrix->plane_bytes *
                                                           ggml_blck_size(tensor.type) /
                                                           kernels::kBlockValues;
      coverage.growth += tensor.bytes * (packed - in_file) / in_file;
    } else {
      coverage.uncovered.push_back(tensor);
    }
  }
  coverage.share =
      static_cast<double>(covered) / static_cast<double>(std::max<std::size_t>(1, total));
  return coverage;
}

} // namespace ssd::llama
