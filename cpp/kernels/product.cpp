#include "kernels/product.h"

#include <algorithm>
#include <span>
#include <stdexcept>
#include <utility>

namespace ssd::kernels {
namespace {

constexpr int kFewValues = 8192;                                   // not worth sharing
constexpr std::size_t kCachedWeightBytes = std::size_t{256} << 10; // stay in L2 while tiles pass
constexpr std::size_t kLongestReadBytes = std::size_t{2} << 20;
constexpr int kColumnsPerRead = 4; // that take as long to multiply as their weights take to arrive
constexpr int kManyColumns = 24;   // These repay unpacking the weights ahead.

} // namespace

int Quantization::require(const InputKernels& kernels) {
  const auto form = std::ranges::find(forms_, &kernels, &Form::kernels) - forms_.begin();
  if (form == std::ssize(forms_)) {
    const std::size_t column_bytes = whole_lines(kernels.block_bytes * (in_.depth / kBlockValues));
    forms_.push_back({.kernels = &kernels, .offset = bytes_, .column_bytes = column_bytes});
    bytes_ += column_bytes * in_.count;
  }
  return static_cast<int>(form);
}

std::byte* Quantization::column(int form, int index) const {
  return scratch_.data() + forms_[form].offset + forms_[form].column_bytes * index;
}

Items Quantization::begin(int thread, int /*threads*/) {
  scratch_.reserve(bytes_);
  if (in_.count > 1 && in_.count > kFewValues / in_.depth) {
    return {.count = in_.count, .most_at_once = 16 * kFewValues / in_.depth};
  }
  run(0, in_.count, thread);
  return {};
}

void Quantization::run(int begin, int end, int /*thread*/) {
  for (int index = begin; index < end; ++index) {
    for (int form = 0; form < std::ssize(forms_); ++form) {
      forms_[form].kernels->quantize(in_.data + in_.stride * index, in_.depth / kBlockValues,
                                     column(form, index));
    }
  }
}

void Product::add(const PackedMatrix& matrix, float* out, const Routing& routing) {
  terms_.push_back({.matrix = &matrix,
                    .form = input_.require(*matrix.kernels().input),
                    .out = out,
                    .routing = routing});
}

Items Product::begin(int /*thread*/, int /*threads*/) {
  workspace_.jobs_.clear();
  workspace_.columns_.clear();
  for (const Term& term : terms_) {
    if (term.routing.experts == nullptr) {
      add_dense_job(term);
    } else {
      add_expert_jobs(term);
    }
  }
  const std::size_t columns = workspace_.columns_.size() / workspace_.jobs_.size();
  const std::size_t bytes =
      std::max(kCachedWeightBytes, kLongestReadBytes / (1 + columns / kColumnsPerRead));
  return {.count = workspace_.jobs_.back().end_item,
          .most_at_once = terms_.front().matrix->panels_in(bytes)};
}

Streams Product::first_reads(int thread, int threads) const {
  std::int64_t items = 0;
  for (const Term& term : terms_) {
    if (term.routing.experts != nullptr) {
      return {};
    }
    items += term.matrix->panel_count();
  }
  auto item = static_cast<int>(items * thread / threads);
  auto term = terms_.begin();
  for (; item >= term->matrix->panel_count(); ++term) {
    item -= term->matrix->panel_count();
  }
  const Panel panel = term->matrix->panel(0, item);
  return {
      .first = panel.planes, .stride = panel.plane_stride, .count = term->matrix->kernels().planes};
}

void Product::add_dense_job(const Term& term) {
  add_job(*term.matrix, 0, static_cast<int>(workspace_.columns_.size()), input_.count());
  for (int index = 0; index < input_.count(); ++index) {
    workspace_.columns_.push_back(
        {.in = input_.column(term.form, index),
         .out = term.out + static_cast<std::size_t>(index) * term.matrix->rows()});
  }
}

// Sorts the columns by expert, so that each expert that is used is read once.
void Product::add_expert_jobs(const Term& term) {
  const Routing& routing = term.routing;
  const int uses = routing.tokens * routing.per_token;
  const auto expert_of = [&](int use) {
    return routing
        .experts[use / routing.per_token * routing.token_stride + use % routing.per_token];
  };

  std::vector<int>& next_column = workspace_.next_column_;
  next_column.assign(term.matrix->experts(), 0);
  for (int use = 0; use < uses; ++use) {
    if (expert_of(use) < 0 || expert_of(use) >= term.matrix->experts()) {
      throw std::runtime_error("the model chose an expert that it does not have");
    }
    ++next_column[expert_of(use)];
  }
  int columns = static_cast<int>(workspace_.columns_.size());
  for (int expert = 0; expert < term.matrix->experts(); ++expert) {
    if (const int count = std::exchange(next_column[expert], columns); count > 0) {
      add_job(*term.matrix, expert, columns, count);
      columns += count;
    }
  }

  workspace_.columns_.resize(columns);
  const int uses_per_input = uses / input_.count();
  for (int use = 0; use < uses; ++use) {
    workspace_.columns_[next_column[expert_of(use)]++] = {
        .in = input_.column(term.form, use / uses_per_input),
        .out = term.out + static_cast<std::size_t>(use) * term.matrix->rows()};
  }
}

void Product::add_job(const PackedMatrix& matrix, int expert, int first_column, int column_count) {
  const int items = workspace_.jobs_.empty() ? 0 : workspace_.jobs_.back().end_item;
  workspace_.jobs_.push_back({.matrix = &matrix,
                              .expert = expert,
                              .first_column = first_column,
                              .column_count = column_count,
                              .end_item = items + matrix.panel_count()});
}

void Product::run(int begin, int end, int /*thread*/) {
  auto job = std::ranges::upper_bound(workspace_.jobs_, begin, {}, &Workspace::Job::end_item);
  while (begin < end) {
    const int first_item = job->end_item - job->matrix->panel_count();
    const int stop =
        std::min({end, job->end_item, begin + job->matrix->panels_in(kCachedWeightBytes)});
    multiply(*job, begin - first_item, stop - first_item);
    begin = stop;
    job += begin == job->end_item ? 1 : 0;
  }
}

void Product::multiply(const Workspace::Job& job, int first_panel, int end_panel) const {
  const PackedMatrix& matrix = *job.matrix;
  const MatrixKernels& kernels = matrix.kernels();
  const int first_row = first_panel * kernels.panel_rows;
  Tile tile{.first_panel = matrix.panel(job.expert, first_panel),
            .first_row = first_row,
            .rows = std::min(matrix.rows(), end_panel * kernels.panel_rows) - first_row,
            .blocks = matrix.depth() / kBlockValues,
            .columns = &workspace_.columns_[job.first_column],
            .column_count = 0};
  int left = job.column_count;
  if (kernels.multiply_many != nullptr && left >= kManyColumns &&
      tile.rows % kernels.panel_rows == 0) {
    tile.column_count = left - left % kernels.tile_columns;
    kernels.multiply_many(tile);
    tile.columns += tile.column_count;
    left -= tile.column_count;
  }
  // Tiles of even width, because a narrow one pays as much to unpack the weights as a wide one.
  for (int tiles = (left + kernels.widest_tile - 1) / kernels.widest_tile; tiles > 0; --tiles) {
    tile.column_count = left / tiles;
    kernels.multiply(tile);
    tile.columns += tile.column_count;
    left -= tile.column_count;
  }
}

} // namespace ssd::kernels
