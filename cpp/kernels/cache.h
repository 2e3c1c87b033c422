// One layer's keys or values, as our attention keeps them in llama.cpp's tensor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/kernel_set.h"
#include "kernels/team.h"
#include "platform/pages.h"

namespace ssd::kernels {

// Each head's cells lie together, to be streamed.
struct CacheView {
  std::byte* data; // [head][cell]
  int heads;
  int cells;
  CellFormat format;

  [[nodiscard]] std::size_t cell_bytes() const {
    return ggml_row_size(format.quantized ? GGML_TYPE_Q8_0 : GGML_TYPE_F16, format.size);
  }
  [[nodiscard]] std::byte* at(int head, std::int64_t cell = 0) const {
    return data + (std::int64_t{head} * cells + cell) * cell_bytes();
  }
};

// Beside the tensor it holds a note on each cell: its position, and a scale for each head.
class Cache {
public:
  explicit Cache(const CacheView& of);

  [[nodiscard]] std::int32_t* positions() const {
    return reinterpret_cast<std::int32_t*>(notes_.get());
  }
  [[nodiscard]] float* scales(int head) const {
    return reinterpret_cast<float*>(notes_.get()) + (std::size_t{1} + head) * view.cells;
  }
  [[nodiscard]] HeadCache head(int head) const {
    return {.cells = view.at(head),
            .cell_bytes = view.cell_bytes(),
            .scales = scales(head),
            .format = view.format};
  }

  // A row is one cell of every head, and is as long as a row of llama.cpp's tensor.
  [[nodiscard]] std::size_t row_bytes() const { return view.heads * view.cell_bytes(); }
  [[nodiscard]] std::size_t note_bytes() const { return sizeof(float) * (1 + view.heads); }
  void save(int cell, std::byte* row, std::byte* note) const;
  void restore(int cell, const std::byte* row, const std::byte* note);

  CacheView view;

private:
  Pages notes_; // [position, and then each head][cell]
};

// Writes a row of all the heads into each of `cells`, which stand at `positions`.
class CacheWrite final : public Stage {
public:
  CacheWrite(const KernelSet& kernels, Cache& cache, std::span<const std::int64_t> cells,
             const std::int32_t* positions, const float* rows, std::size_t row_stride);

  Items begin(int thread, int threads) override;
  void run(int begin, int end, int thread) override;

private:
  const KernelSet& kernels_;
  Cache& cache_;
  std::span<const std::int64_t> cells_;
  const std::int32_t* positions_;
  const float* rows_;
  std::size_t row_stride_; // floats
};

} // namespace ssd::kernels
