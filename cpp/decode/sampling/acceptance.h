// The rules that tie the draft's guess at a position to the target's token there.
//
// Under `Coupled` and `Rejection` that token is an exact draw from the target, with or without a
// guess. A guess is used wherever one exists, sent or not, so the choice of what to send may look
// at the guesses freely and biases nothing.
#pragma once

#include <vector>

#include "decode/request.h"
#include "decode/sampling/sampler.h"

namespace ssd {

// The draft's view of one position.
struct Guess {
  std::vector<Candidate> ranked; // its pick, then the runners-up
  double confidence;             // that the target takes the pick, before calibration
  Distribution drawn_from;       // of the pick; empty if that came from the shared noise

  [[nodiscard]] Token token() const { return ranked.front().token; }
};

Guess guess_with_shared_noise(Sampler& draft, std::span<const float> logits, Tokens history);
Guess guess_token(const SpeculationOptions& options, Sampler& draft, std::span<const float> logits,
                  Tokens history);

// The target's token after `history`. `guess` is null if the draft has made none there.
Token verify_token(const SpeculationOptions& options, Sampler& target,
                   std::span<const float> logits, Tokens history, const Guess* guess);

} // namespace ssd
