// What a draft expects the target to pick at one position.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "decode/request.h"
#include "decode/sampling/sampler.h"

namespace ssd {

// Of the logistic regression that turns a guess into a probability. In order, they apply to a
// constant, the guess's two signals, and the support that instant drafts give it.
using Coefficients = std::array<double, 4>;

// One constant for each kind of draft. The calibration keeps a record for each.
struct DraftKind {
  const char* name;
  Origin origin;
  Coefficients weights;   // before anything has been observed
  Coefficients stiffness; // the larger, the less one observation moves that weight
};

struct Guess {
  std::vector<Candidate> ranked; // the draft's pick, then its runners-up
  // Any measures that rise with the pick's probability of being accepted.
  std::array<double, 2> signals{};
  // Of an instant draft: how much it strengthens a stepped draft's guess that has the same pick,
  // and weakens one that has another.
  double support = 0;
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

// Keeps an estimate away from 0 and 1, where its log-odds would be infinite.
inline double clamp_probability(double probability) {
  constexpr double kLeast = 0.004;
  return std::clamp(probability, kLeast, 1 - kLeast);
}

} // namespace ssd
