// The activations that llama.cpp computes one value at a time. They cost Gemma a tenth of a pass.
#pragma once

#include <ggml.h>

#include "kernels/kernel_set.h"

namespace ssd::kernels {

// Returns whether a node is tanh, GELU or a gated GELU, on rows that fill whole vectors.
bool is_activation(const ggml_tensor& node);
void compute_activation(const KernelSet& kernels, const ggml_tensor& node);

} // namespace ssd::kernels
