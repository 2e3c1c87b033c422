// Fan-out: how many outcomes to prepare at each node of a proposal.
#pragma once

#include <span>

#include "decode/speculation/guess_tree.h"

namespace ssd {

// Marks the nodes of a proposal as sent, and shares `branches` outcomes among them.
void fan_out(std::span<const RankedNode> proposal, FanOut kind, int branches,
             const AcceptanceEstimate& acceptance);

} // namespace ssd
