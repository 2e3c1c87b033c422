#pragma once

#include <span>

namespace ssd {

// Returns the logarithm of the softmax's denominator, within 1e-6. A logit less this is a
// log-probability. `best` is the highest logit, which must be finite.
double log_total_of(std::span<const float> logits, float best);

} // namespace ssd
