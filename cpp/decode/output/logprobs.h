// Log-probabilities, from a model's logits as they are: before any bias, penalty or temperature.
#pragma once

#include <span>
#include <vector>

#include "decode/request.h"

namespace ssd {

// That of `token`, then those of the `top` likeliest tokens, which may include it again.
std::vector<Logprob> log_probabilities(std::span<const float> logits, Token token, int top,
                                       const Vocabulary& vocabulary);

} // namespace ssd
