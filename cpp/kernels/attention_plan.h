// Turns llama.cpp's mask into lists of cells. The work grows with the cells that are in use, and
// never with the size of the cache.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/kernel_set.h"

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
std::vector<Range> similar_tokens(const CellMask& mask);

// The cells that a run of tokens sees, in blocks and spans of fixed positions.
class AttentionPlan {
public:
  // Models lean on their first few tokens, whatever those say.
  static constexpr int kAlwaysSeen = 32;
  // Threads share a long context in spans of this many positions.
  static constexpr int kSpanPositions = 16 * kBlockPositions;

  // `positions` is indexed by cell. With a `window`, the run sees only the first positions, its
  // own, and that many before its own.
  void update(const CellMask& mask, Range tokens, const std::int32_t* positions, int window);

  [[nodiscard]] Range tokens() const { return tokens_; }
  [[nodiscard]] int widest_block() const { return widest_block_; }
  // Each has at least one block. A block counts its tokens from the run's first.
  [[nodiscard]] std::span<const std::span<const CellBlock>> spans() const { return spans_; }

private:
  struct Sorting;

  void size_blocks(Sorting& sorting);
  void fill_blocks(Sorting& sorting);
  void fill_masks(Sorting& sorting, const CellMask& mask);

  std::vector<std::int32_t> cells_;
  std::vector<float> masks_;
  std::vector<CellBlock> blocks_;
  std::vector<std::span<const CellBlock>> spans_;
  Range tokens_{};
  int widest_block_ = 0;
};

} // namespace ssd::kernels
