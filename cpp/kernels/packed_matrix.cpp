#include "kernels/packed_matrix.h"

#include <algorithm>

#include "platform/pages.h"

namespace ssd::kernels {
namespace {

// Planes that lay a power of two apart would compete for the same few places in a cache.
constexpr std::size_t kPlaneSkew = 9 * kCacheLineBytes;

} // namespace

PackedMatrix::PackedMatrix(const MatrixKernels& kernels, ggml_type type, int depth, int rows,
                           int experts)
    : kernels_(&kernels), depth_(depth), rows_(rows), experts_(experts),
      panel_count_((rows + kernels.panel_rows - 1) / kernels.panel_rows),
      source_row_bytes_(ggml_row_size(type, depth)),
      panel_plane_bytes_(kernels.plane_bytes * (depth / kBlockValues)),
      panel_scale_bytes_(kernels.scale_bytes * (depth / ggml_blck_size(type))),
      plane_stride_(whole_lines(panel_plane_bytes_ * panel_count_ * experts) + kPlaneSkew) {}

Panel PackedMatrix::panel(int expert, int index) const {
  const std::size_t before = static_cast<std::size_t>(expert) * panel_count_ + index;
  return {.planes = data_ + panel_plane_bytes_ * before,
          .plane_stride = plane_stride_,
          .scales = data_ + plane_stride_ * kernels_->planes + panel_scale_bytes_ * before};
}

int PackedMatrix::panels_in(std::size_t bytes) const {
  const std::size_t panel_bytes = panel_plane_bytes_ * kernels_->planes + panel_scale_bytes_;
  return static_cast<int>(std::max<std::size_t>(1, bytes / panel_bytes));
}

PackedMatrix PackedMatrix::first_rows(int count) const {
  PackedMatrix view = *this;
  view.rows_ = count;
  view.panel_count_ = (count + kernels_->panel_rows - 1) / kernels_->panel_rows;
  return view;
}

std::size_t PackedMatrix::size() const {
  return plane_stride_ * kernels_->planes +
         whole_lines(panel_scale_bytes_ * panel_count_ * experts_);
}

void PackedMatrix::pack(const std::byte* source, std::size_t begin, std::size_t end) const {
  for (std::size_t index = begin; index < end; ++index) {
    pack_row(source + source_row_bytes_ * index, static_cast<int>(index % rows_),
             static_cast<int>(index / rows_));
  }
}

void PackedMatrix::pack_row(const std::byte* source, int row, int expert) const {
  kernels_->pack(source, depth_ / kBlockValues, panel(expert, row / kernels_->panel_rows),
                 row % kernels_->panel_rows);
}

} // namespace ssd::kernels
