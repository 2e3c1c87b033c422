// Sizes a context that writes text, before it is made.
#pragma once

#include "llama/batch.h"
#include "llama/context.h"

namespace ssd::llama {

// Beyond its window, a text keeps this many cells, so that it can be cut back by as many tokens.
inline constexpr int kWindowMargin = 64;
// A context that reads pictures takes this many rows that see each other, in one pass.
inline constexpr int kLongestWholeTile = 512;

struct ContextPlan {
  ModelLimits limits;
  BatchStyle style;
  llama_context_params params;
  // Sliding-window layers have this many cells for texts. Zero means as many as the other layers.
  int window_cells = 0;
};

ContextPlan plan_context(const ContextParts& parts, Head head = Head::None);

} // namespace ssd::llama
