// The fallback: where the next proposal comes from after a miss in the speculation cache.
#pragma once

#include <algorithm>
#include <cmath>

#include "decode/speculation/speculation.h"
#include "decode/tuning/prices.h"

namespace ssd {

// The paper's rule for batches. A step of the draft improves only the replies that missed, but it
// holds up all of them, and that happens in every round but those in which all hit.
inline bool batch_can_wait(int replies, double hit_rate, double acceptance, const Prices& prices) {
  const double misses = replies * (1 - hit_rate);
  const double price =
      prices.drafting[std::clamp(static_cast<int>(std::lround(misses)), 1, kWidestStep)];
  return replies == 1 || misses * acceptance > (1 - std::pow(hit_rate, replies)) * price;
}

inline Wait wait_after_a_miss(const Speculation& reply, bool batch_can_wait) {
  // A draft that cannot keep up with the target would otherwise never make a proposal.
  constexpr int kMissesBetweenWaits = 3;
  const Fallback fallback = reply.request.speculation.fallback;
  if (fallback == Fallback::Draft) {
    return Wait::AtLeastOneStep;
  }
  if (fallback != Fallback::Auto || reply.far_behind() || !batch_can_wait) {
    return Wait::No;
  }
  return reply.cache.misses_in_a_row() % kMissesBetweenWaits == 0 ? Wait::AtLeastOneStep
                                                                  : Wait::IfItPays;
}

} // namespace ssd
