#include "decode/speculation/speculation_cache.h"

#include <utility>

#include "decode/speculation/fan_out.h"

namespace ssd {

void SpeculationCache::choose_outcomes(std::span<const RankedNode> proposal) {
  fan_out(proposal, options_.fan_out, options_.branches, statistics_.calibration.acceptance());
  outcomes_chosen_ = true;
}

void SpeculationCache::count() {
  if (std::exchange(outcomes_chosen_, false)) {
    ++(hit() ? hits_ : misses_);
    misses_in_a_row_ = hit() ? 0 : misses_in_a_row_ + 1;
    statistics_.hit_rate.add(hit() ? 1 : 0);
  }
}

} // namespace ssd
