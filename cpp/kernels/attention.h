// Attention for a batch of tokens over a shared KV cache, on a team of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/kernel_set.h"
#include "kernels/team.h"

namespace ssd::kernels {

// llama.cpp's mask. Tokens come in slices of equal size, each with its own list of cells.
struct CellMask {
  const std::uint16_t* entries; // [token][column], half precision: 0 or -infinity
  const std::int32_t* cells;    // [slice][column], negative for none; null if columns are cells
  int columns;
  int tokens;
  int slices;
};

// The cells that a batch sees, in the order in which they were written. Along any one sequence
// that is the order of positions, wherever in the cache the cells happen to lie.
class AttentionPlan {
public:
  // Models lean on their first few tokens, whatever those say.
  static constexpr int kAlwaysSeen = 32;

  // With a `window`, the batch sees only the first cells, its own, and that many before its own.
  void update(const CellMask& mask, std::span<const std::uint64_t> written_at, int window);

  [[nodiscard]] int tokens() const { return static_cast<int>(seen_.size()); }
  [[nodiscard]] int cell_count() const { return cell_count_; }
  [[nodiscard]] const std::int32_t* cells() const { return cells_.data(); }
  [[nodiscard]] const float* mask(int token) const {
    return mask_.data() + static_cast<std::size_t>(token) * cell_count_;
  }

  struct Range {
    int begin;
    int end;
  };
  // The whole blocks of the list that tokens [first, last) look at.
  [[nodiscard]] Range seen_by(int first, int last) const;

private:
  std::vector<std::int32_t> cells_;
  std::vector<int> place_of_cell_;
  std::vector<float> mask_;
  std::vector<Range> seen_;
  int cell_count_ = 0;
};

// One layer's keys or values, in half precision. Each head's cells lie together, to be streamed.
struct CacheView {
  std::uint16_t* data; // [head][cell][size]
  int heads;
  int cells;
  int size; // a multiple of kLanes

  [[nodiscard]] std::uint16_t* at(int head, std::int64_t cell = 0) const {
    return data + (std::int64_t{head} * cells + cell) * size;
  }
};

// Writes a row of all the heads into each of `cells`.
void store_cells(const KernelSet& kernels, const CacheView& cache,
                 std::span<const std::int64_t> cells, const float* rows, std::size_t row_stride,
                 Worker& worker);

struct Attention {
  const float* queries;
  std::size_t query_token_stride; // floats
  std::size_t query_head_stride;
  int heads;
  CacheView keys;
  CacheView values;
  float scale;
  const AttentionPlan* plan;
  float* out; // [token][head][value]

  // What each thread needs for itself; a whole number of cache lines.
  [[nodiscard]] std::size_t scratch_bytes() const;
};

void attend(const KernelSet& kernels, const Attention& attention, std::byte* own_scratch,
            Worker& worker);

} // namespace ssd::kernels
