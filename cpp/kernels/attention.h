// Attention for a batch of tokens over a shared KV cache, on a team of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/attention_plan.h"
#include "kernels/cache.h"

namespace ssd::kernels {

// What the layers' attention shares during a pass.
class AttentionWorkspace {
public:
  // See AttentionPlan::update for the window.
  void begin_pass(int window);
  // Valid until the next call.
  std::span<const AttentionPlan> plans_for(const CellMask& mask, const Cache& keys);

  Scratch for_threads;
  Scratch for_spans;

private:
  struct Entry {
    const std::uint16_t* mask = nullptr;
    std::vector<AttentionPlan> plans;
  };

  std::vector<Entry> entries_;
  int window_ = 0;
};

struct AttentionInputs {
  const float* queries;
  std::size_t query_token_stride; // floats
  std::size_t query_head_stride;
  int heads;
  const Cache* keys;
  const Cache* values;
  CellMask mask;
  float scale;
  float soft_cap;                         // zero for none
  const float* sinks;                     // by head; null for none
  float* out;                             // [token][head][value]
  const CellMask* planned_mask = nullptr; // If it is set, each pass reads it in place of `mask`.
};

// Each span of positions is attended to on its own, and the results are merged in order. So the
// bits are the same whether one thread takes all of a query's spans, or each takes some.
class Attention final : public Stage {
public:
  Attention(const KernelSet& kernels, const AttentionInputs& inputs, AttentionWorkspace& workspace);

  Items begin(int thread, int threads) override;
  void run(int begin, int end, int thread) override;

private:
  // Queries that read one KV head together. A head's rows go token by token.
  struct Task {
    const AttentionPlan* plan;
    int kv_head;
    int first_row;
    int rows;
    std::size_t first_result = 0; // The spans' results begin here, if threads share them.
    int spans_left = 0;
  };
  static constexpr int kAllSpans = -1;
  struct Item {
    int task;
    int span;
  };

  [[nodiscard]] std::size_t result_bytes(int rows) const;
  [[nodiscard]] Softmax* result_of(const Task& task, int span) const;
  void attend(const Task& task, int span, Softmax* result, std::byte* scratch) const;
  template <class ResultOf> void merge(const Task& task, ResultOf result_of) const;

  const KernelSet& kernels_;
  AttentionInputs in_;
  AttentionWorkspace& workspace_;
  int group_; // query heads that share a KV head
  std::vector<Task> tasks_;
  std::vector<Item> items_;
  std::size_t thread_bytes_ = 0;
};

} // namespace ssd::kernels
