// Learns how often the target accepts each kind of draft's guesses.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "decode/guess.h"
#include "decode/tuning/moving_average.h"

namespace ssd {

// The exponent of AcceptanceEstimate follows from how often this many tokens all miss.
inline constexpr int kProbedRank = 4;

// `instant` are the guesses that may support this one.
Coefficients features_of(const Guess& guess, std::span<const Guess> instant);

// It is fitted one observation at a time.
class LogisticRegression {
public:
  explicit LogisticRegression(const DraftKind& prior)
      : weights_(prior.weights), stiffness_(prior.stiffness) {}

  [[nodiscard]] double probability(const Coefficients& features) const;
  void observe(const Coefficients& features, bool happened);

private:
  Coefficients weights_;
  Coefficients stiffness_;
  Coefficients information_{}; // This is the diagonal of the Fisher information, which fades.
  double observations_ = 0;
};

// These are the paper's a and r, measured over all of the stepped draft's guesses.
struct AcceptanceEstimate {
  double rate;     // The target accepts the draft's pick this often.
  double exponent; // After a rejection, the best F tokens all miss with probability F^-exponent.

  // These estimate the same for only the more, or the less, confident half of the guesses.
  [[nodiscard]] AcceptanceEstimate when_sure() const;
  [[nodiscard]] AcceptanceEstimate when_in_doubt() const;

  // Returns the probability that the target's token is none of the draft's best `count`.
  [[nodiscard]] double misses(int count) const;
  // Returns the probability that it is the one at `rank`, counted from zero.
  [[nodiscard]] double hits(int rank) const { return misses(rank) - misses(rank + 1); }
};

// This holds all the guesses for one position.
struct Evidence {
  std::optional<Guess> stepped;
  std::vector<Guess> instant;
  // This counts the positions since text that a grammar forced, from one, or is zero. A value
  // begins there, which is harder to guess than a long match before it suggests.
  int after_forced = 0;

  [[nodiscard]] const Guess* certain() const;
  [[nodiscard]] int next_after_forced() const;
};

class Calibration {
public:
  // Returns the tokens that the target may pick, the likeliest first.
  [[nodiscard]] Distribution predict(const Evidence& evidence) const;
  void observe(const Evidence& evidence, Token truth);

  // Lets the next few guesses set the acceptance rate, after the draft has been idle.
  void forget_acceptance() { acceptance_.forget(); }

  [[nodiscard]] AcceptanceEstimate acceptance() const;
  // This is a standard error higher, so that a few rejections in a row do not stop the drafting.
  [[nodiscard]] AcceptanceEstimate optimistic_acceptance() const;

private:
  // These two take the instant guesses that may support `guess`.
  [[nodiscard]] double probability(const Guess& guess, int after_forced,
                                   std::span<const Guess> instant = {}) const;
  void learn(const Guess& guess, int after_forced, bool accepted,
             std::span<const Guess> instant = {});

  std::map<std::pair<const DraftKind*, int>, LogisticRegression> regressions_;
  // The priors are from benchmarks/replay.
  MovingAverage acceptance_{0.68, 1, 0.97};
  // These say how often the target's token was a runner-up after a rejection, and how often a poor
  // one.
  MovingAverage among_runners_up_{0.83, 4, 0.9};
  MovingAverage beyond_probed_rank_{0.35, 10, 0.98};
};

// An engine learns these about its drafts, and keeps them from one reply to the next.
struct DraftStatistics {
  Calibration calibration;
  MovingAverage hit_rate{0.8, 8, 0.95};
};

} // namespace ssd
