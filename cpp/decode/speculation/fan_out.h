// Which outcomes of a verification to prepare.
#pragma once

#include <span>

#include "decode/speculation/guess_tree.h"

namespace ssd {

// Marks the nodes of a proposal as sent, and deals `branches` outcomes out among them.
void fan_out(std::span<const RankedNode> proposal, FanOut kind, int branches,
             const Agreement& agreement);

} // namespace ssd
