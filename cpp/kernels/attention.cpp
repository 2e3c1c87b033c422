#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <limits>

namespace ssd::kernels {
namespace {

constexpr std::uint16_t kHalfMinusInfinity = 0xFC00;
constexpr int kUnseen = -1;
constexpr int kTaskRows = 24; // whose scores stay in cache between the keys and the values

int divide_up(int count, int unit) { return (count + unit - 1) / unit; }
int round_up(int count, int unit) { return divide_up(count, unit) * unit; }

const KernelSet& fitting(const KernelSet* kernels, int size, int other_size) {
  const bool fills_vectors = size % kernels->lanes == 0 && other_size % kernels->lanes == 0;
  return fills_vectors ? *kernels : *kernels->narrower;
}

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

CacheWrite::CacheWrite(const KernelSet& kernels, Cache& cache, std::span<const std::int64_t> cells,
                       const float* rows, std::size_t row_stride)
    : kernels_(fitting(&kernels, cache.view.size, cache.view.size)), cache_(cache), cells_(cells),
      rows_(rows), row_stride_(row_stride) {}

Items CacheWrite::begin(int thread, int /*threads*/) {
  constexpr int kFewRows = 16;
  for (const std::int64_t cell : cells_) {
    cache_.written_at.at(cell) = ++cache_.writes;
  }
  const int rows = static_cast<int>(cells_.size());
  if (rows > kFewRows) {
    return {.count = rows, .most_at_once = kFewRows};
  }
  run(0, rows, thread);
  return {};
}

void CacheWrite::run(int begin, int end, int /*thread*/) {
  const CacheView& cache = cache_.view;
  for (int head = 0; head < cache.heads; ++head) {
    for (int row = begin; row < end; ++row) {
      kernels_.write_cell(rows_ + row * row_stride_ + head * cache.size, cache.size,
                          cache.quantized(), cache.at(head, cells_[row]));
    }
  }
}

void AttentionWorkspace::begin_pass(int window) {
  window_ = window;
  for (Entry& entry : plans_) {
    entry.mask = nullptr;
  }
}

const AttentionPlan& AttentionWorkspace::plan_for(const CellMask& mask, const Cache& keys) {
  if (const auto known = std::ranges::find(plans_, mask.entries, &Entry::mask);
      known != plans_.end()) {
    return known->plan;
  }
  const auto unused = std::ranges::find(plans_, nullptr, &Entry::mask);
  Entry& entry = unused != plans_.end() ? *unused : plans_.emplace_back();
  entry.plan.update(mask, keys.written_at, window_);
  entry.mask = mask.entries;
  return entry.plan;
}

Attention::Attention(const KernelSet& kernels, const AttentionInputs& inputs,
                     AttentionWorkspace& workspace)
    : kernels_(fitting(&kernels, inputs.keys->view.size, inputs.values->view.size)), in_(inputs),
      workspace_(workspace), group_(inputs.heads / inputs.keys->view.heads),
      head_rows_(inputs.mask.tokens * group_) {}

// An item is some of a KV head's rows: all that fit, unless a thread would then have none.
Items Attention::begin(int /*thread*/, int threads) {
  constexpr int kMostScores = 1 << 15;
  plan_ = &workspace_.plan_for(in_.mask, *in_.keys);
  workspace_.scores.reserve(sizeof(float) * kTaskRows * plan_->cell_count() * threads);
  const int kv_heads = in_.keys->view.heads;
  const int tasks = std::max(divide_up(head_rows_, kTaskRows), divide_up(threads, kv_heads));
  task_rows_ = divide_up(head_rows_, tasks);
  return {.count = kv_heads * divide_up(head_rows_, task_rows_),
          .most_at_once = kMostScores / std::max(1, task_rows_ * plan_->cell_count())};
}

void Attention::run(int begin, int end, int thread) {
  float* scores = reinterpret_cast<float*>(workspace_.scores.data()) +
                  std::size_t{kTaskRows} * plan_->cell_count() * thread;
  const int tasks = divide_up(head_rows_, task_rows_);
  for (int item = begin; item < end; ++item) {
    const int first_row = item % tasks * task_rows_;
    attend(item / tasks, first_row, std::min(task_rows_, head_rows_ - first_row), scores);
  }
}

void Attention::attend(int kv_head, int first_row, int count, float* scores) const {
  const CacheView& keys = in_.keys->view;
  const CacheView& values = in_.values->view;
  const auto [begin, end] =
      plan_->seen_by(first_row / group_, (first_row + count - 1) / group_ + 1);
  std::array<AttentionRow, kTaskRows> rows;
  for (int i = 0; i < count; ++i) {
    const int token = (first_row + i) / group_;
    const int head = kv_head * group_ + (first_row + i) % group_;
    rows[i] = {.query = in_.queries + token * in_.query_token_stride + head * in_.query_head_stride,
               .mask = plan_->mask(token) + begin,
               .sink =
                   in_.sinks != nullptr ? in_.sinks[head] : -std::numeric_limits<float>::infinity(),
               .out = in_.out + (static_cast<std::size_t>(token) * in_.heads + head) * values.size};
  }
  kernels_.attend({.keys = keys.at(kv_head),
                   .values = values.at(kv_head),
                   .quantized = keys.quantized(),
                   .key_size = keys.size,
                   .value_size = values.size,
                   .rows = rows.data(),
                   .row_count = count,
                   .cells = plan_->cells() + begin,
                   .cell_count = end - begin,
                   .scale = in_.scale,
                   .soft_cap = in_.soft_cap,
                   .scores = scores});
}

} // namespace ssd::kernels
