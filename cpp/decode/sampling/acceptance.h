// The acceptance rules: how the draft samples its guess, and how the target then picks its token.
//
// Under `Coupled` and `Rejection` the target's token is an exact draw from its distribution, with
// or without a guess. A position's guess is used whether or not it was part of the proposal, so
// choosing the proposal by looking at the guesses cannot bias the text.
#pragma once

#include "decode/guess.h"

namespace ssd {

// The one signal of these guesses is the log-odds of the draft's confidence. They have no kind yet.
Guess guess_with_shared_noise(Sampler& draft, Logits logits, Tokens history);
Guess guess_token(const SpeculationOptions& options, Sampler& draft, Logits logits, Tokens history);

// The target's token after `history`. `guess` is null if the draft has made none there.
Token verify_token(const SpeculationOptions& options, Sampler& target, Logits logits,
                   Tokens history, const Guess* guess);

} // namespace ssd
