#include "kernels/matmul.h"

#include <algorithm>
#include <vector>

namespace ssd::kernels {
namespace {

constexpr std::size_t kSmallestShareBytes = std::size_t{16} << 10;
constexpr std::size_t kCachedWeightBytes = std::size_t{128} << 10; // stay in L2 while tiles pass
constexpr int kSmallestShareValues = 4096;

} // namespace

Panel PackedMatrix::panel(int index) const {
  const std::size_t leftover = kernels.weight_step_bytes * (depth / kBlockValues % kLanes);
  const std::size_t in_stream = (panel_bytes() - leftover) / kStreams;
  const std::size_t stride = in_stream * panel_count();
  return {.steps = panels + in_stream * index,
          .stream_stride = stride,
          .leftover_steps = panels + stride * kStreams + leftover * index};
}

void pack_panels(const PackedMatrix& matrix, const std::byte* source, int begin, int end) {
  std::vector<std::byte> padded;
  for (int panel = begin; panel < end; ++panel) {
    const std::byte* rows = source + matrix.row_bytes * kPanelRows * panel;
    if (const int present = matrix.rows - panel * kPanelRows; present < kPanelRows) {
      padded.resize(matrix.row_bytes * kPanelRows);
      std::copy_n(rows, present * matrix.row_bytes, padded.begin());
      rows = padded.data();
    }
    matrix.kernels.pack(rows, matrix.depth, matrix.panel(panel));
  }
}

void multiply(const PackedMatrix& matrix, const float* in, int columns, float* out,
              std::byte* scratch, Worker& worker) {
  const auto tile_at = [&](int first) { return scratch + matrix.scratch_bytes(first); };
  const auto tile_width = [&](int first) { return std::min(kTileColumns, columns - first); };

  worker.share_and_wait(columns, 1 + kSmallestShareValues / matrix.depth, [&](int begin, int end) {
    for (int column = begin; column < end; ++column) {
      const int first = column - column % kTileColumns;
      matrix.kernels.quantize(in + static_cast<std::size_t>(column) * matrix.depth, matrix.depth,
                              tile_at(first), column - first, tile_width(first));
    }
  });

  const auto multiply_panels = [&](int begin, int end) {
    for (int first = 0; first < columns; first += kTileColumns) {
      for (int panel = begin; panel < end; ++panel) {
        const int row = panel * kPanelRows;
        matrix.kernels.multiply({.panel = matrix.panel(panel),
                                 .tile = tile_at(first),
                                 .depth = matrix.depth,
                                 .rows = std::min(kPanelRows, matrix.rows - row),
                                 .columns = tile_width(first),
                                 .out = out + static_cast<std::size_t>(first) * matrix.rows + row,
                                 .out_stride = static_cast<std::size_t>(matrix.rows)});
      }
    }
  };
  const int cached = matrix.panels_in(kCachedWeightBytes);
  worker.share(matrix.panel_count(), matrix.panels_in(kSmallestShareBytes),
               [&](int begin, int end) {
                 for (; begin < end; begin += cached) {
                   multiply_panels(begin, std::min(end, begin + cached));
                 }
               });
}

} // namespace ssd::kernels
