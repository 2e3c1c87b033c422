// Checks the kernels against plain arithmetic on a model's own weights and shapes.
//
// Comparing logits with llama.cpp's cannot do this: the two round activations differently, and some
// models amplify that without limit. The inputs here are made to lose nothing when they are
// rounded, so a right kernel agrees to several digits, on any file.
#pragma once

#include <ggml.h>

#include <compare>

#include "kernels/packed_matrix.h"

namespace ssd::kernels {

// Tries the ends of the matrix, against llama.cpp's reading of `source`, in tiles of each width up
// to `most_columns`.
bool multiplies_rightly(const PackedMatrix& matrix, const ggml_tensor& source, int most_columns);

struct AttentionShape {
  int key_size;
  int value_size;
  ggml_type type;
  bool has_soft_cap;
  bool has_sinks;

  auto operator<=>(const AttentionShape&) const = default;
};

bool attends_rightly(const KernelSet& kernels, const AttentionShape& shape);

// Takes a few steps, of which some are replayed, and compares their outputs with the definition.
bool scans_rightly(const KernelSet& kernels, int key_size, int value_size, bool is_delta_net);

} // namespace ssd::kernels
