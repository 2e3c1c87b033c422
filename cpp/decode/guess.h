// What a draft expects the target to pick at one position.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "decode/request.h"
#include "decode/sampling/sampler.h"

namespace ssd {

// These apply to a token's features in a guess: a constant, the logarithm of the token's share of
// the guess, that share, the first signal, and the share times each signal.
using Coefficients = std::array<double, 6>;

// There is one constant for each kind of draft. benchmarks/replay fits its weights, which the
// calibration then adapts.
struct DraftKind {
  const char* name;
  Origin origin;
  Coefficients beside_stepped; // These hold where the stepped draft has guessed.
  Coefficients alone;          // These hold where only instant drafts have.
};

struct Guess {
  // The draft's pick comes first, and then its runners-up. The scores are logits.
  std::vector<Candidate> ranked;
  // Any measures that rise with the pick's probability of being accepted.
  std::array<double, 2> signals{};
  // What the pick was drawn from, under rejection sampling. Otherwise empty.
  Distribution drawn_from = {}; // NOLINT(readability-redundant-member-init): or GCC warns callers
  const DraftKind* kind = nullptr;
  // Of a stepped draft: the rest is empty, and it has to be asked again in another step.
  bool unfinished = false;
  // Of an instant draft: the target can pick no other token.
  bool is_certain = false;
  // Of a head with a block: its guess after this one's pick, from the same step.
  std::shared_ptr<Guess> next = nullptr;

  [[nodiscard]] Token token() const { return ranked.front().token; }
};

// Returns each candidate's share, in the same order. There must be at least one.
Distribution softmax(std::span<const Candidate> ranked);
// Adds up each token's weights, and ranks at most `most` tokens by the logarithms of their totals.
std::vector<Candidate> count_votes(std::span<const TokenProbability> votes, int most);

// This signal runs from zero, for a logit that is level with the best, down to minus two.
inline double gap_signal(double logit, double best) { return std::max(logit - best, -8.0) / 4; }

// Keeps an estimate away from 0 and 1, where its log-odds would be infinite.
inline double clamp_probability(double probability) {
  constexpr double kLeast = 0.004;
  return std::clamp(probability, kLeast, 1 - kLeast);
}

} // namespace ssd
