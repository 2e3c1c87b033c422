#include "kernels/attention.h"

#include <algorithm>
#include <limits>

namespace ssd::kernels {
namespace {

constexpr std::uint16_t kHalfMinusInfinity = 0xFC00;
constexpr int kUnseen = -1;
constexpr int kTaskRows = 32; // whose scores stay in cache between the keys and the values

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

int most_rows(const Attention& attention) {
  return std::max(kTaskRows, attention.heads / attention.kv_heads);
}

} // namespace

void AttentionPlan::update(const CellMask& mask, std::span<const std::uint64_t> written_at) {
  place_of_cell_.assign(written_at.size(), kUnseen);
  cells_.clear();
  for_each_visible(mask, [&](int /*token*/, int cell) {
    if (place_of_cell_[cell] == kUnseen) {
      place_of_cell_[cell] = 0;
      cells_.push_back(cell);
    }
  });
  std::ranges::sort(cells_, {}, [&](int cell) { return written_at[cell]; });
  for (int place = 0; const int cell : cells_) {
    place_of_cell_[cell] = place++;
  }
  cell_count_ = round_up(static_cast<int>(cells_.size()), kCellBlock);
  // Padding repeats a real cell: a stale one might hold NaN, which a zero weight would not hide.
  cells_.resize(cell_count_ + kCellBlock, cells_.empty() ? 0 : cells_.back());

  mask_.assign(static_cast<std::size_t>(mask.tokens) * cell_count_,
               -std::numeric_limits<float>::infinity());
  seen_.assign(mask.tokens, {.begin = cell_count_, .end = 0});
  for_each_visible(mask, [&](int token, int cell) {
    const int place = place_of_cell_[cell];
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

std::size_t Attention::scratch_bytes() const {
  const std::size_t rows = most_rows(*this);
  const std::size_t floats =
      rows * plan->cell_count() + std::size_t{kCellBlock} * std::max(keys.size, values.size);
  return floats * sizeof(float) + round_up(static_cast<int>(rows * sizeof(AttentionRow)), 64);
}

void attend(const KernelSet& kernels, const Attention& attention, std::byte* own_scratch,
            Worker& worker) {
  const AttentionPlan& plan = *attention.plan;
  const int group = attention.heads / attention.kv_heads;
  const int task_tokens = std::clamp(kTaskRows / group, 1, plan.tokens());
  const int token_tasks = (plan.tokens() + task_tokens - 1) / task_tokens;
  const int task_heads = std::max(1, kTaskRows / (group * task_tokens));

  auto* widened = reinterpret_cast<float*>(own_scratch);
  float* scores = widened + kCellBlock * std::max(attention.keys.size, attention.values.size);
  auto* rows = reinterpret_cast<AttentionRow*>(
      scores + static_cast<std::size_t>(most_rows(attention)) * plan.cell_count());

  const auto run_task = [&](int first_token, int first_head, int heads) {
    const int last_token = std::min(plan.tokens(), first_token + task_tokens);
    const auto [begin, end] = plan.seen_by(first_token, last_token);
    AttentionRow* row = rows;
    for (int head = first_head * group; head < (first_head + heads) * group; ++head) {
      for (int token = first_token; token < last_token; ++token) {
        const std::size_t index = static_cast<std::size_t>(token) * attention.heads + head;
        *row++ = {.query = attention.queries + token * attention.query_token_stride +
                           head * attention.query_head_stride,
                  .mask = plan.mask(token) + begin,
                  .out = attention.out + index * attention.values.size};
      }
    }
    const auto from_first_head = [&](CacheView cache) {
      cache.data += first_head * cache.head_stride;
      return cache;
    };
    kernels.attend({.keys = from_first_head(attention.keys),
                    .values = from_first_head(attention.values),
                    .heads = heads,
                    .rows = rows,
                    .rows_per_head = group * (last_token - first_token),
                    .cells = plan.cells() + begin,
                    .cell_count = end - begin,
                    .scale = attention.scale,
                    .scores = scores,
                    .widened = widened});
  };

  // An item is one KV head for one run of tokens. Neighbouring heads lie together in the cache.
  const int items = token_tasks * attention.kv_heads;
  const int smallest = std::clamp(items / worker.count(), 1, task_heads);
  worker.share(items, smallest, [&](int item, int end) {
    while (item < end) {
      const int head = item % attention.kv_heads;
      const int heads = std::min({task_heads, end - item, attention.kv_heads - head});
      run_task(item / attention.kv_heads * task_tokens, head, heads);
      item += heads;
    }
  });
}

} // namespace ssd::kernels
