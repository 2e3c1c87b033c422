// A weight matrix in panels, or several of one shape: one for each expert.
#pragma once

#include <cstddef>

#include "kernels/kernel_set.h"

namespace ssd::kernels {

// It does not own its memory.
class PackedMatrix {
public:
  // `depth`, the length of a row, is a multiple of kBlockValues.
  PackedMatrix(const MatrixKernels& kernels, ggml_type type, int depth, int rows, int experts);

  [[nodiscard]] const MatrixKernels& kernels() const { return *kernels_; }
  [[nodiscard]] int depth() const { return depth_; }
  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int experts() const { return experts_; }
  // Of each expert.
  [[nodiscard]] int panel_count() const { return panel_count_; }
  [[nodiscard]] Panel panel(int expert, int index) const;
  // How many panels fit in so many bytes; at least one.
  [[nodiscard]] int panels_in(std::size_t bytes) const;

  // Returns a view of a matrix that has no experts.
  [[nodiscard]] PackedMatrix first_rows(int count) const;

  // A whole number of cache lines.
  [[nodiscard]] std::size_t size() const;
  void place_at(std::byte* zeroed_memory) { data_ = zeroed_memory; }
  // Fills rows [begin, end), counted through all the experts, from llama.cpp's tensor.
  void pack(const std::byte* source, std::size_t begin, std::size_t end) const;
  // Fills one row from any row of that tensor.
  void pack_row(const std::byte* source, int row, int expert = 0) const;
  [[nodiscard]] std::size_t source_row_bytes() const { return source_row_bytes_; }

private:
  const MatrixKernels* kernels_;
  int depth_;
  int rows_;
  int experts_;
  int panel_count_;
  std::size_t source_row_bytes_;
  std::size_t panel_plane_bytes_;
  std::size_t panel_scale_bytes_;
  std::size_t plane_stride_;
  std::byte* data_ = nullptr;
};

} // namespace ssd::kernels
