#include "llama/ballast.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "decode/padding.h"

namespace ssd::llama {
namespace {

constexpr int kMostSequences = 96; // llama.cpp has 256 ids in all.
constexpr int kUsualSequences = 16;
// Attention reads these cells in every padded pass.
constexpr int kFewestSharedCells = 128;
constexpr int kMostSharedCells = 512;

} // namespace

// Attention skips the cells before the window of a batch's earliest position. So with sliding
// windows it lies at the end of the context, where it always counts and its fillers widen nothing.
Ballast Ballast::for_model(const ModelLimits& limits, bool slides, int cells_in_all) {
  const int cells =
      std::min(std::clamp(cells_in_all / kUsualSequences, kFewestSharedCells, kMostSharedCells),
               limits.batch);
  return {.sequences = std::min(kMostSequences, 1 + cells_in_all / cells),
          .cells = cells,
          .first_position = slides ? std::max(0, limits.context - cells - kLargestPadded) : 0,
          .window_cells = slides ? cells_in_all : 0};
}

int BallastGauge::sequences_for(const Ballast& ballast, std::span<const Input> inputs, int stored) {
  int longest = 0;
  for (const Input& input : inputs) {
    lengths_.at(input.slot) = input.position + 1;
    longest = std::max(longest, input.position + 1);
  }
  most_used_ = std::max(most_used_, std::reduce(lengths_.begin(), lengths_.end(), stored));
  const int lacking = std::max(most_used_ - longest, std::min(most_used_, ballast.window_cells));
  // Another number of sequences is another shape, so it moves in large steps.
  const auto needed = std::bit_ceil(1U + lacking / std::max(1, ballast.cells));
  return std::min(ballast.sequences, static_cast<int>(needed));
}

} // namespace ssd::llama
