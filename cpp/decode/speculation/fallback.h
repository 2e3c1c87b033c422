// The fallback: where the next proposal comes from after a miss in the speculation cache.
#pragma once

#include <cstdint>

#include "decode/request.h"

namespace ssd {

enum class FallbackAction : std::uint8_t {
  WaitForDraft, // for at least one step
  WaitIfItPays, // for the steps that the planner finds worth the target's time
  UseInstantGuesses,
  ProposeNothing
};

inline FallbackAction fallback_action(Fallback fallback, int misses_in_a_row,
                                      bool draft_is_far_behind) {
  // A draft that cannot keep up with the target would otherwise never make a proposal.
  constexpr int kMissesBetweenWaits = 3;
  if (fallback == Fallback::None) {
    return FallbackAction::ProposeNothing;
  }
  if (fallback == Fallback::Draft) {
    return FallbackAction::WaitForDraft;
  }
  if (fallback == Fallback::Lookup || draft_is_far_behind) {
    return FallbackAction::UseInstantGuesses;
  }
  return misses_in_a_row % kMissesBetweenWaits == 0 ? FallbackAction::WaitForDraft
                                                    : FallbackAction::WaitIfItPays;
}

} // namespace ssd
