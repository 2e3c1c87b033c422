// A model's matrices, repacked for our kernels.
#pragma once

#include <ggml.h>

#include <span>
#include <unordered_map>

#include "kernels/packed_matrix.h"
#include "platform/pages.h"

namespace ssd::kernels {

// Matrices of a type that the kernels cover, in a model file that is mapped into memory.
bool is_packable(const KernelSet& kernels, const ggml_tensor& weights);

// See release_pages.
void release_if_mapped(const ggml_tensor& tensor);

class PackedWeights {
public:
  // `tensors` are packable and in order of use. Their pages are released as they are read, so
  // that the model is never resident twice. Those in `shared`, which may be null, stay there.
  PackedWeights(const KernelSet& kernels, std::span<const ggml_tensor* const> tensors, int threads,
                const PackedWeights* shared);

  [[nodiscard]] const PackedMatrix* find(const ggml_tensor* weights) const;
  [[nodiscard]] bool lock() const { return lock_pages(pages_); }

private:
  Pages pages_;
  std::unordered_map<const ggml_tensor*, PackedMatrix> matrices_;
};

} // namespace ssd::kernels
