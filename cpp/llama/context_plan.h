// Sizes a context that writes text, before it is made.
#pragma once

#include "llama/batch.h"
#include "llama/context.h"

namespace ssd::llama {

// A recurrent target keeps this many of llama.cpp's rollback snapshots. Each is as large as the
// state, and allows a proposal one more token.
inline constexpr int kSnapshots = 7;

struct ContextPlan {
  ModelLimits limits;
  BatchStyle style;
  llama_context_params params;
};

ContextPlan plan_context(const ContextParts& parts, Head head = Head::None);

} // namespace ssd::llama
