#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <limits>

namespace ssd::kernels {
namespace {

constexpr std::uint16_t kHalfMinusInfinity = 0xFC00;
constexpr int kUnseen = -1;
constexpr int kTaskRows = 24; // whose scores stay in cache between the keys and the values

int round_up(int count, int unit) { return (count + unit - 1) / unit * unit; }

template <class Visit> void for_each_visible(const CellMask& mask, Visit visit) {
  for (int token = 0; token < mask.tokens; ++token) {
    const std::uint16_t* entries = mask.entries + static_cast<std::size_t>(token) * mask.columns;
    const auto slice = static_cast<std::size_t>(token / (mask.tokens / mask.slices));
    for (int column = 0; column < mask.columns; ++column) {
      if (entries[column] != kHalfMinusInfinity) {
        visit(token, mask.cells != nullptr ? mask.cells[slice * mask.columns + column] : column);
      }
    }
  }
}

} // namespace

void AttentionPlan::update(const CellMask& mask, std::span<const std::uint64_t> written_at,
                           int window) {
  place_of_cell_.assign(written_at.size(), kUnseen);
  cells_.clear();
  for_each_visible(mask, [&](int /*token*/, int cell) {
    if (place_of_cell_[cell] == kUnseen) {
      place_of_cell_[cell] = 0;
      cells_.push_back(cell);
    }
  });
  std::ranges::sort(cells_, {}, [&](int cell) { return written_at[cell]; });
  if (const int latest = window + mask.tokens;
      window > 0 && std::ssize(cells_) > kAlwaysSeen + latest) {
    cells_.erase(cells_.begin() + kAlwaysSeen, cells_.end() - latest);
    std::ranges::fill(place_of_cell_, kUnseen);
  }
  for (int place = 0; const int cell : cells_) {
    place_of_cell_[cell] = place++;
  }
  cell_count_ = round_up(static_cast<int>(cells_.size()), kCellBlock);
  // Padding repeats a real cell: a stale one might hold NaN, which a zero weight would not hide.
  cells_.resize(cell_count_ + kCellsAhead, cells_.empty() ? 0 : cells_.back());

  mask_.assign(static_cast<std::size_t>(mask.tokens) * cell_count_,
               -std::numeric_limits<float>::infinity());
  seen_.assign(mask.tokens, {.begin = cell_count_, .end = 0});
  for_each_visible(mask, [&](int token, int cell) {
    const int place = place_of_cell_[cell];
    if (place == kUnseen) {
      return;
    }
    mask_[static_cast<std::size_t>(token) * cell_count_ + place] = 0;
    seen_[token] = {.begin = std::min(seen_[token].begin, place),
                    .end = std::max(seen_[token].end, place + 1)};
  });
}

AttentionPlan::Range AttentionPlan::seen_by(int first, int last) const {
  Range all{.begin = cell_count_, .end = 0};
  for (int token = first; token < last; ++token) {
    all.begin = std::min(all.begin, seen_[token].begin);
    all.end = std::max(all.end, seen_[token].end);
  }
  return {.begin = std::min(all.begin, all.end) / kCellBlock * kCellBlock,
          .end = round_up(all.end, kCellBlock)};
}

void store_cells(const KernelSet& kernels, const CacheView& cache,
                 std::span<const std::int64_t> cells, const float* rows, std::size_t row_stride,
                 Worker& worker) {
  constexpr int kSmallestShare = 8;
  worker.share(static_cast<int>(cells.size()), kSmallestShare, [&](int begin, int end) {
    for (int head = 0; head < cache.heads; ++head) {
      for (int row = begin; row < end; ++row) {
        kernels.to_halves(rows + row * row_stride + head * cache.size, cache.size,
                          cache.at(head, cells[row]));
      }
    }
  });
}

std::size_t Attention::scratch_bytes() const {
  return sizeof(float) * kTaskRows * plan->cell_count();
}

void attend(const KernelSet& kernels, const Attention& attention, std::byte* own_scratch,
            Worker& worker) {
  const AttentionPlan& plan = *attention.plan;
  const int kv_heads = attention.keys.heads;
  const int group = attention.heads / kv_heads;
  const int head_rows = plan.tokens() * group;

  // A KV head's rows go token by token.
  const auto run_task = [&](int kv_head, int first, int count) {
    const auto [begin, end] = plan.seen_by(first / group, (first + count - 1) / group + 1);
    std::array<AttentionRow, kTaskRows> rows;
    for (int i = 0; i < count; ++i) {
      const int token = (first + i) / group;
      const int head = kv_head * group + (first + i) % group;
      const std::size_t index = static_cast<std::size_t>(token) * attention.heads + head;
      rows[i] = {.query = attention.queries + token * attention.query_token_stride +
                          head * attention.query_head_stride,
                 .mask = plan.mask(token) + begin,
                 .out = attention.out + index * attention.values.size};
    }
    kernels.attend({.keys = attention.keys.at(kv_head),
                    .values = attention.values.at(kv_head),
                    .key_size = attention.keys.size,
                    .value_size = attention.values.size,
                    .rows = rows.data(),
                    .row_count = count,
                    .cells = plan.cells() + begin,
                    .cell_count = end - begin,
                    .scale = attention.scale,
                    .scores = reinterpret_cast<float*>(own_scratch)});
  };

  // Work goes out a head at a time, unless there are too few heads to keep the threads even.
  const int all_rows = kv_heads * head_rows;
  const bool few_heads = kv_heads < 4 * worker.count();
  const int unit =
      std::min(kTaskRows, few_heads ? (all_rows + worker.count() - 1) / worker.count() : head_rows);
  worker.share((all_rows + unit - 1) / unit, 1, [&](int first_unit, int last_unit) {
    const int end = std::min(all_rows, last_unit * unit);
    for (int row = first_unit * unit; row < end;) {
      const int count = std::min({kTaskRows, end - row, head_rows - row % head_rows});
      run_task(row / head_rows, row % head_rows, count);
      row += count;
    }
  });
}

} // namespace ssd::kernels
