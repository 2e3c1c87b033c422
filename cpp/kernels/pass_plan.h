// Where a pass's tokens stand, for a model whose sequences we keep in llama.cpp's place.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/attention_plan.h"

namespace ssd::kernels {

// One token takes a recurrent state from one slot to another; see kSourceSlot.
struct Step {
  static constexpr int kReplayed = -1;

  int input;     // This is the token's index in the pass, or kReplayed if an earlier pass had it.
  float* record; // It holds what a replay needs, and is null for a token that is never replayed.
  int from;
  int to;
};

// A walk goes from one stored state through a tree of tokens, with parents before their children.
// Its first steps form a chain whose result is stored, and the rest leave only their records.
struct Walk {
  const float* source;
  float* destination; // It may be the source, and is null if no step is committed.
  int committed;
  int slots;
  std::vector<Step> steps;
};

struct PassPlan {
  static constexpr int kMostTokens = 512;

  // Programs keep pointers to these three from one pass to the next.
  std::array<std::int64_t, kMostTokens> cells{};
  std::array<std::int32_t, kMostTokens> positions{};
  CellMask mask{};

  std::vector<Walk> walks;
};

} // namespace ssd::kernels
