// Attention for a batch of tokens over a shared KV cache, on a team of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/kernel_set.h"
#include "kernels/team.h"
#include "platform/pages.h"

namespace ssd::kernels {

// llama.cpp's mask. Tokens come in slices of equal size, each with its own list of cells.
struct CellMask {
  static constexpr std::uint16_t kHidden = 0xFC00; // This is minus infinity in half precision.

  const std::uint16_t* entries; // [token][column], half precision: 0 or -infinity
  const std::int32_t* cells;    // [slice][column], negative for none; null if columns are cells
  int columns;
  int tokens;
  int slices;
};

struct Range {
  int begin;
  int end;
};

// Divides a batch into runs of tokens that see mostly the same cells, as those of one reply do.
std::vector<Range> similar_tokens(const CellMask& mask, int cache_cells);

// The cells that a run of tokens sees, in the order in which they were written. Along any one
// sequence that is the order of positions, wherever in the cache the cells happen to lie.
class AttentionPlan {
public:
  // Models lean on their first few tokens, whatever those say.
  static constexpr int kAlwaysSeen = 32;

  // With a `window`, the run sees only the first cells, its own, and that many before its own.
  void update(const CellMask& mask, Range tokens, std::span<const std::uint64_t> written_at,
              int window);

  [[nodiscard]] Range tokens() const { return tokens_; }
  [[nodiscard]] int cell_count() const { return cell_count_; }
  [[nodiscard]] const std::int32_t* cells() const { return cells_.data(); }
  [[nodiscard]] const float* mask(int token) const {
    return mask_.data() + static_cast<std::size_t>(token - tokens_.begin) * cell_count_;
  }

  // The whole blocks of the list that tokens [first, last) look at.
  [[nodiscard]] Range seen_by(int first, int last) const;

private:
  std::vector<std::int32_t> cells_;
  std::vector<int> place_of_cell_;
  std::vector<float> mask_;
  std::vector<Range> seen_;
  Range tokens_{};
  int cell_count_ = 0;
};

// One layer's keys or values. Each head's cells lie together, to be streamed.
struct CacheView {
  std::byte* data; // [head][cell], in the form that AttentionTask describes
  int heads;
  int cells;
  int size; // a multiple of kHeadUnit
  ggml_type type = GGML_TYPE_F16;

  [[nodiscard]] bool quantized() const { return type == GGML_TYPE_Q8_0; }
  [[nodiscard]] std::byte* at(int head, std::int64_t cell = 0) const {
    return data + (std::int64_t{head} * cells + cell) * ggml_row_size(type, size);
  }
};

// A view, and the order in which its cells were written.
struct Cache {
  explicit Cache(const CacheView& of) : view(of), written_at(of.cells) {}

  CacheView view;
  std::vector<std::uint64_t> written_at; // by cell
  std::uint64_t writes = 0;
};

// Writes a row of all the heads into each of `cells`.
class CacheWrite final : public Stage {
public:
  // If there are `positions`, one for each cell, they order the cells in place of this write's
  // time.
  CacheWrite(const KernelSet& kernels, Cache& cache, std::span<const std::int64_t> cells,
             const float* rows, std::size_t row_stride, const std::int32_t* positions = nullptr);

  Items begin(int thread, int threads) override;
  void run(int begin, int end, int thread) override;

private:
  const KernelSet& kernels_;
  Cache& cache_;
  std::span<const std::int64_t> cells_;
  const float* rows_;
  std::size_t row_stride_; // floats
  const std::int32_t* positions_;
};

// What the layers' attention shares during a pass.
class AttentionWorkspace {
public:
  // See AttentionPlan::update for the window.
  void begin_pass(int window);
  // Valid until the next call.
  std::span<const AttentionPlan> plans_for(const CellMask& mask, const Cache& keys);

  Scratch scores;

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

class Attention final : public Stage {
public:
  Attention(const KernelSet& kernels, const AttentionInputs& inputs, AttentionWorkspace& workspace);

  Items begin(int thread, int threads) override;
  void run(int begin, int end, int thread) override;

private:
  // Queries that read one KV head together. A head's rows go token by token.
  struct Task {
    const AttentionPlan* plan;
    int first_row;
    int rows;
  };

  void attend(int kv_head, const Task& task, float* scores) const;

  const KernelSet& kernels_;
  AttentionInputs in_;
  AttentionWorkspace& workspace_;
  int group_; // query heads that share a KV head
  std::vector<Task> tasks_;
  int most_cells_ = 0;
};

} // namespace ssd::kernels
