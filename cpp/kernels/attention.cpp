#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

namespace ssd::kernels {
namespace {

constexpr int kUnseen = -1;
constexpr int kTaskRows = 24; // whose scores stay in cache between the keys and the values

int divide_up(int count, int unit) { return (count + unit - 1) / unit; }
int round_up(int count, int unit) { return divide_up(count, unit) * unit; }

template <class Visit> void for_each_visible(const CellMask& mask, Range tokens, Visit visit) {
  for (int token = tokens.begin; token < tokens.end; ++token) {
    const std::uint16_t* entries = mask.entries + static_cast<std::size_t>(token) * mask.columns;
    const auto slice = static_cast<std::size_t>(token / (mask.tokens / mask.slices));
    for (int column = 0; column < mask.columns; ++column) {
      if (entries[column] != CellMask::kHidden) {
        visit(token, mask.cells != nullptr ? mask.cells[slice * mask.columns + column] : column);
      }
    }
  }
}

} // namespace

// Groups neighbouring tokens that attend to mostly the same cells. A group reads each of its cells
// once, but scores every one of its tokens against all of them.
std::vector<Range> similar_tokens(const CellMask& mask, int cache_cells) {
  constexpr int kCellsAlwaysAllowed = 4 * kCellBlock;
  std::vector<Range> runs{{.begin = 0, .end = mask.tokens}};
  // Each cell notes the first token of the last group that saw it.
  std::vector<int> seen_in(mask.tokens > 1 ? cache_cells : 0, kUnseen);
  int together = 0;
  int fewest = std::numeric_limits<int>::max();
  for (int token = 0; token < mask.tokens && mask.tokens > 1; ++token) {
    int own = 0;
    const auto count = [&](int /*token*/, int cell) {
      ++own;
      together += std::exchange(seen_in[cell], runs.back().begin) != runs.back().begin ? 1 : 0;
    };
    for_each_visible(mask, {.begin = token, .end = token + 1}, count);
    fewest = std::min(fewest, own);
    if (together > fewest + fewest / 4 + kCellsAlwaysAllowed) {
      runs.back().end = token;
      runs.push_back({.begin = token, .end = mask.tokens});
      fewest = std::exchange(own, 0);
      together = 0;
      for_each_visible(mask, {.begin = token, .end = token + 1}, count);
    }
  }
  return runs;
}

void AttentionPlan::update(const CellMask& mask, Range tokens,
                           std::span<const std::uint64_t> written_at, int window) {
  const int count = tokens.end - tokens.begin;
  tokens_ = tokens;
  place_of_cell_.assign(written_at.size(), kUnseen);
  cells_.clear();
  for_each_visible(mask, tokens, [&](int /*token*/, int cell) {
    if (place_of_cell_[cell] == kUnseen) {
      place_of_cell_[cell] = 0;
      cells_.push_back(cell);
    }
  });
  std::ranges::sort(cells_, {}, [&](int cell) { return written_at[cell]; });
  if (const int latest = window + count; window > 0 && std::ssize(cells_) > kAlwaysSeen + latest) {
    cells_.erase(cells_.begin() + kAlwaysSeen, cells_.end() - latest);
    std::ranges::fill(place_of_cell_, kUnseen);
  }
  for (int place = 0; const int cell : cells_) {
    place_of_cell_[cell] = place++;
  }
  cell_count_ = round_up(static_cast<int>(cells_.size()), kCellBlock);
  // Padding repeats a real cell: a stale one might hold NaN, which a zero weight would not hide.
  cells_.resize(cell_count_ + kCellsAhead, cells_.empty() ? 0 : cells_.back());

  mask_.assign(static_cast<std::size_t>(count) * cell_count_,
               -std::numeric_limits<float>::infinity());
  seen_.assign(count, {.begin = cell_count_, .end = 0});
  for_each_visible(mask, tokens, [&](int token, int cell) {
    const int place = place_of_cell_[cell];
    const int row = token - tokens.begin;
    if (place == kUnseen) {
      return;
    }
    mask_[static_cast<std::size_t>(row) * cell_count_ + place] = 0;
    seen_[row] = {.begin = std::min(seen_[row].begin, place),
                  .end = std::max(seen_[row].end, place + 1)};
  });
}

Range AttentionPlan::seen_by(int first, int last) const {
  Range all{.begin = cell_count_, .end = 0};
  for (const Range& seen : std::span(seen_).subspan(first - tokens_.begin, last - first)) {
    all.begin = std::min(all.begin, seen.begin);
    all.end = std::max(all.end, seen.end);
  }
  return {.begin = std::min(all.begin, all.end) / kCellBlock * kCellBlock,
          .end = round_up(all.end, kCellBlock)};
}

CacheWrite::CacheWrite(const KernelSet& kernels, Cache& cache, std::span<const std::int64_t> cells,
                       const float* rows, std::size_t row_stride, const std::int32_t* positions)
    : kernels_(fitting(&kernels, cache.view.size)), cache_(cache), cells_(cells), rows_(rows),
      row_stride_(row_stride), positions_(positions) {}

Items CacheWrite::begin(int thread, int /*threads*/) {
  constexpr int kFewRows = 16;
  const int rows = static_cast<int>(cells_.size());
  for (int row = 0; row < rows; ++row) {
    cache_.written_at.at(cells_[row]) = positions_ != nullptr ? positions_[row] : ++cache_.writes;
  }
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
  for (Entry& entry : entries_) {
    entry.mask = nullptr;
  }
}

std::span<const AttentionPlan> AttentionWorkspace::plans_for(const CellMask& mask,
                                                             const Cache& keys) {
  if (const auto known = std::ranges::find(entries_, mask.entries, &Entry::mask);
      known != entries_.end()) {
    return known->plans;
  }
  const auto unused = std::ranges::find(entries_, nullptr, &Entry::mask);
  Entry& entry = unused != entries_.end() ? *unused : entries_.emplace_back();
  const std::vector<Range> runs = similar_tokens(mask, keys.view.cells);
  entry.plans.resize(runs.size());
  for (std::size_t run = 0; run < runs.size(); ++run) {
    entry.plans[run].update(mask, runs[run], keys.written_at, window_);
  }
  entry.mask = mask.entries;
  return entry.plans;
}

Attention::Attention(const KernelSet& kernels, const AttentionInputs& inputs,
                     AttentionWorkspace& workspace)
    : kernels_(fitting(&kernels, std::gcd(inputs.keys->view.size, inputs.values->view.size))),
      in_(inputs), workspace_(workspace), group_(inputs.heads / inputs.keys->view.heads) {}

// An item is one task on one KV head. A task has all the rows that fit, unless a thread would then
// have none.
Items Attention::begin(int /*thread*/, int threads) {
  constexpr int kMostScores = 1 << 15;
  const int kv_heads = in_.keys->view.heads;
  int most_scores = 1;
  tasks_.clear();
  most_cells_ = 0;
  const CellMask& mask = in_.planned_mask != nullptr ? *in_.planned_mask : in_.mask;
  for (const AttentionPlan& plan : workspace_.plans_for(mask, *in_.keys)) {
    const int begin = plan.tokens().begin * group_;
    const int end = plan.tokens().end * group_;
    const int tasks = std::max(divide_up(end - begin, kTaskRows), divide_up(threads, kv_heads));
    const int rows = divide_up(end - begin, tasks);
    for (int row = begin; row < end; row += rows) {
      tasks_.push_back({.plan = &plan, .first_row = row, .rows = std::min(rows, end - row)});
    }
    most_cells_ = std::max(most_cells_, plan.cell_count());
    most_scores = std::max(most_scores, rows * plan.cell_count());
  }
  workspace_.scores.reserve(sizeof(float) * kTaskRows * most_cells_ * threads);
  return {.count = kv_heads * static_cast<int>(tasks_.size()),
          .most_at_once = kMostScores / most_scores};
}

void Attention::run(int begin, int end, int thread) {
  float* scores = reinterpret_cast<float*>(workspace_.scores.data()) +
                  std::size_t{kTaskRows} * most_cells_ * thread;
  const int tasks = static_cast<int>(tasks_.size());
  for (int item = begin; item < end; ++item) {
    attend(item / tasks, tasks_[item % tasks], scores);
  }
}

void Attention::attend(int kv_head, const Task& task, float* scores) const {
  const CacheView& keys = in_.keys->view;
  const CacheView& values = in_.values->view;
  const auto [plan, first_row, count] = task;
  const auto [begin, end] = plan->seen_by(first_row / group_, (first_row + count - 1) / group_ + 1);
  std::array<AttentionRow, kTaskRows> rows;
  for (int i = 0; i < count; ++i) {
    const int token = (first_row + i) / group_;
    const int head = kv_head * group_ + (first_row + i) % group_;
    rows[i] = {.query = in_.queries + token * in_.query_token_stride + head * in_.query_head_stride,
               .mask = plan->mask(token) + begin,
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
                   .cells = plan->cells() + begin,
                   .cell_count = end - begin,
                   .scale = in_.scale,
                   .soft_cap = in_.soft_cap,
                   .scores = scores});
}

} // namespace ssd::kernels
