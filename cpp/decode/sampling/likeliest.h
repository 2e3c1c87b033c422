#pragma once

#include "decode/sampling/sampler.h"

namespace ssd {

// Returns the `count` highest finite logits with their tokens, the highest first.
std::vector<Candidate> likeliest_tokens(std::span<const float> logits, int count);

} // namespace ssd
