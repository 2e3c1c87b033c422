// Quantized weights times float columns, on a team of threads.
#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels/kernel_set.h"
#include "kernels/team.h"

namespace ssd::kernels {

// A weight matrix in panels. It does not own them.
struct PackedMatrix {
  MatrixKernels kernels;
  int rows;
  int depth;
  std::size_t row_bytes;       // in llama.cpp's layout
  std::byte* panels = nullptr; // size() bytes

  [[nodiscard]] int panel_count() const { return (rows + kPanelRows - 1) / kPanelRows; }
  [[nodiscard]] std::size_t panel_bytes() const {
    return kernels.weight_step_bytes * (depth / kBlockValues);
  }
  [[nodiscard]] int panels_in(std::size_t bytes) const {
    return static_cast<int>(std::max<std::size_t>(1, bytes / panel_bytes()));
  }
  [[nodiscard]] Panel panel(int index) const;
  [[nodiscard]] std::size_t size() const { return panel_bytes() * panel_count(); }
  [[nodiscard]] std::size_t scratch_bytes(int columns) const {
    const int blocks = depth / kBlockValues;
    return kernels.activation_step_bytes * (blocks / kLanes + blocks % kLanes) * columns;
  }
};

// Fills panels [begin, end) from the whole matrix in llama.cpp's layout.
void pack_panels(const PackedMatrix& matrix, const std::byte* source, int begin, int end);

// out[column][row] = sum over i of matrix[row][i] * in[column][i].
// The team shares `scratch`, which is aligned to a cache line.
void multiply(const PackedMatrix& matrix, const float* in, int columns, float* out,
              std::byte* scratch, Worker& worker);

} // namespace ssd::kernels
