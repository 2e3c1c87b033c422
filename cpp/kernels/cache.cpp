#include "kernels/cache.h"

#include <cstring>

namespace ssd::kernels {

Cache::Cache(const CacheView& of)
    : view(of), notes_(allocate_sparse_pages(note_bytes() * view.cells)) {}

void Cache::save(int cell, std::byte* row, std::byte* note) const {
  const std::size_t bytes = view.cell_bytes();
  std::memcpy(note, positions() + cell, sizeof(std::int32_t));
  for (int head = 0; head < view.heads; ++head) {
    std::memcpy(row + head * bytes, view.at(head, cell), bytes);
    std::memcpy(note + (1 + head) * sizeof(float), scales(head) + cell, sizeof(float));
  }
}

// NOLINTNEXTLINE(readability-make-member-function-const): it writes what the members point to
void Cache::restore(int cell, const std::byte* row, const std::byte* note) {
  const std::size_t bytes = view.cell_bytes();
  std::memcpy(positions() + cell, note, sizeof(std::int32_t));
  for (int head = 0; head < view.heads; ++head) {
    std::memcpy(view.at(head, cell), row + head * bytes, bytes);
    std::memcpy(scales(head) + cell, note + (1 + head) * sizeof(float), sizeof(float));
  }
}

CacheWrite::CacheWrite(const KernelSet& kernels, Cache& cache, std::span<const std::int64_t> cells,
                       const std::int32_t* positions, const float* rows, std::size_t row_stride)
    : kernels_(fitting(&kernels, cache.view.format.size)), cache_(cache), cells_(cells),
      positions_(positions), rows_(rows), row_stride_(row_stride) {}

Items CacheWrite::begin(int thread, int /*threads*/) {
  constexpr int kFewRows = 16;
  const int rows = static_cast<int>(cells_.size());
  for (int row = 0; row < rows; ++row) {
    cache_.positions()[cells_[row]] = positions_[row];
  }
  if (rows > kFewRows) {
    return {.count = rows, .most_at_once = kFewRows};
  }
  run(0, rows, thread);
  return {};
}

void CacheWrite::run(int begin, int end, int /*thread*/) {
  const CacheView& view = cache_.view;
  for (int head = 0; head < view.heads; ++head) {
    for (int row = begin; row < end; ++row) {
      const float* values = rows_ + row * row_stride_ + head * view.format.size;
      cache_.scales(head)[cells_[row]] =
          kernels_.write_cell(values, view.format, view.at(head, cells_[row]));
    }
  }
}

} // namespace ssd::kernels
