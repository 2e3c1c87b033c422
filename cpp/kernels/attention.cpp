#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ssd::kernels {
namespace {

// A task unpacks each block once for all of its rows, whose sums must stay in the core's cache.
constexpr int kTaskRows = 132;
// With fewer items than this for each thread, the last to finish would keep the others waiting.
constexpr int kItemsPerThread = 4;

int divide_up(int count, int unit) { return (count + unit - 1) / unit; }

// A span's result is a Softmax for each row, and then each row's sums.
float* sums_of(Softmax* result, int rows) {
  return reinterpret_cast<float*>(reinterpret_cast<std::byte*>(result) +
                                  whole_lines(sizeof(Softmax) * rows));
}

} // namespace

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
  const std::vector<Range> runs = similar_tokens(mask);
  entry.plans.resize(runs.size());
  for (std::size_t run = 0; run < runs.size(); ++run) {
    entry.plans[run].update(mask, runs[run], keys.positions(), window_);
  }
  entry.mask = mask.entries;
  return entry.plans;
}

Attention::Attention(const KernelSet& kernels, const AttentionInputs& inputs,
                     AttentionWorkspace& workspace)
    : kernels_(fitting(&kernels,
                       std::gcd(inputs.keys->view.format.size, inputs.values->view.format.size))),
      in_(inputs), workspace_(workspace), group_(inputs.heads / inputs.keys->view.heads) {}

// A task has all the rows that fit, so that its keys and values are read once. Threads that would
// be short of work share its spans, and only if there are too few of those is it made smaller.
Items Attention::begin(int /*thread*/, int threads) {
  constexpr int kMostScores = 1 << 15;
  const int kv_heads = in_.keys->view.heads;
  tasks_.clear();
  int widest_block = 0;
  const CellMask& mask = in_.planned_mask != nullptr ? *in_.planned_mask : in_.mask;
  for (const AttentionPlan& plan : workspace_.plans_for(mask, *in_.keys)) {
    const int begin = plan.tokens().begin * group_;
    const int end = plan.tokens().end * group_;
    const int spans = std::max(1, static_cast<int>(plan.spans().size()) - 1);
    const int tasks =
        std::max(divide_up(end - begin, kTaskRows), divide_up(threads, kv_heads * spans));
    const int rows = divide_up(end - begin, tasks);
    for (int head = 0; head < kv_heads; ++head) {
      for (int row = begin; row < end; row += rows) {
        tasks_.push_back(
            {.plan = &plan, .kv_head = head, .first_row = row, .rows = std::min(rows, end - row)});
      }
    }
    widest_block = std::max(widest_block, plan.widest_block());
  }

  const bool shares_spans = threads > 1 && std::ssize(tasks_) < kItemsPerThread * threads;
  items_.clear();
  std::size_t span_bytes = 0;
  int most_scores = 1;
  for (int index = 0; Task& task : tasks_) {
    const auto spans = static_cast<int>(task.plan->spans().size());
    if (shares_spans && spans > 1) {
      task.spans_left = spans;
      task.first_result = span_bytes;
      span_bytes += spans * result_bytes(task.rows);
      for (int span = 0; span < spans; ++span) {
        items_.push_back({.task = index, .span = span});
      }
    } else {
      items_.push_back({.task = index, .span = kAllSpans});
    }
    const int spans_of_item = task.spans_left > 0 ? 1 : spans;
    most_scores = std::max(most_scores, task.rows * spans_of_item * AttentionPlan::kSpanPositions);
    ++index;
  }
  workspace_.for_spans.reserve(span_bytes);
  thread_bytes_ =
      result_bytes(kTaskRows) +
      whole_lines(kernels_.attention_scratch(kTaskRows, widest_block, in_.keys->view.format.size,
                                             in_.values->view.format.size));
  workspace_.for_threads.reserve(thread_bytes_ * threads);
  return {.count = static_cast<int>(items_.size()), .most_at_once = kMostScores / most_scores};
}

void Attention::run(int begin, int end, int thread) {
  std::byte* memory = workspace_.for_threads.data() + thread_bytes_ * thread;
  std::byte* scratch = memory + result_bytes(kTaskRows);
  for (const Item& item : std::span(items_).subspan(begin, end - begin)) {
    Task& task = tasks_[item.task];
    if (item.span == kAllSpans) {
      merge(task, [&](int span) {
        auto* result = reinterpret_cast<Softmax*>(memory);
        attend(task, span, result, scratch);
        return result;
      });
      continue;
    }
    attend(task, item.span, result_of(task, item.span), scratch);
    if (__atomic_sub_fetch(&task.spans_left, 1, __ATOMIC_ACQ_REL) == 0) {
      merge(task, [&](int span) { return result_of(task, span); });
    }
  }
}

std::size_t Attention::result_bytes(int rows) const {
  return whole_lines(sizeof(Softmax) * rows) +
         whole_lines(sizeof(float) * rows * in_.values->view.format.size);
}

Softmax* Attention::result_of(const Task& task, int span) const {
  return reinterpret_cast<Softmax*>(workspace_.for_spans.data() + task.first_result +
                                    span * result_bytes(task.rows));
}

void Attention::attend(const Task& task, int span, Softmax* result, std::byte* scratch) const {
  std::array<AttentionRow, kTaskRows> rows;
  for (int i = 0; i < task.rows; ++i) {
    const int token = (task.first_row + i) / group_;
    const int head = task.kv_head * group_ + (task.first_row + i) % group_;
    rows[i] = {.query = in_.queries + token * in_.query_token_stride + head * in_.query_head_stride,
               .token = token - task.plan->tokens().begin};
  }
  const std::span<const CellBlock> blocks = task.plan->spans()[span];
  kernels_.attend({.keys = in_.keys->head(task.kv_head),
                   .values = in_.values->head(task.kv_head),
                   .rows = rows.data(),
                   .row_count = task.rows,
                   .blocks = blocks.data(),
                   .block_count = static_cast<int>(blocks.size()),
                   .widest_block = task.plan->widest_block(),
                   .scale = in_.scale,
                   .soft_cap = in_.soft_cap,
                   .softmax = result,
                   .sums = sums_of(result, task.rows),
                   .scratch = scratch});
}

// A span in which a row sees nothing leaves that row exactly as it was.
template <class ResultOf> void Attention::merge(const Task& task, ResultOf result_of) const {
  const std::size_t size = in_.values->view.format.size;
  const auto head_of = [&](int i) { return task.kv_head * group_ + (task.first_row + i) % group_; };
  const auto out_of = [&](int i) {
    const std::size_t token = (task.first_row + i) / group_;
    return std::span(in_.out + (token * in_.heads + head_of(i)) * size, size);
  };
  std::array<Softmax, kTaskRows> merged;
  for (int i = 0; i < task.rows; ++i) {
    merged[i] =
        in_.sinks != nullptr
            ? Softmax{.top = in_.sinks[head_of(i)] * std::numbers::log2e_v<float>, .total = 1}
            : kEmptySoftmax;
    std::ranges::fill(out_of(i), 0.0F);
  }
  for (int span = 0; span < std::ssize(task.plan->spans()); ++span) {
    Softmax* result = result_of(span);
    const float* sums = sums_of(result, task.rows);
    for (int i = 0; i < task.rows; ++i) {
      const float top = std::max(merged[i].top, result[i].top);
      const float earlier = merged[i].total > 0 ? std::exp2(merged[i].top - top) : 0;
      const float later = std::exp2(result[i].top - top);
      merged[i] = {.top = top, .total = merged[i].total * earlier + result[i].total * later};
      for (float& out : out_of(i)) {
        out = out * earlier + *sums++ * later;
      }
    }
  }
  for (int i = 0; i < task.rows; ++i) {
    const float inverse = merged[i].total > 0 ? 1 / merged[i].total : 0;
    for (float& out : out_of(i)) {
      out *= inverse;
    }
  }
}

} // namespace ssd::kernels
