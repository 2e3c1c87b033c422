// Learns how often the target accepts each kind of draft's guesses.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "decode/tuning/conditional_logit.h"
#include "decode/tuning/moving_average.h"

namespace ssd {

// The exponent of AcceptanceEstimate follows from how often this many tokens all miss.
inline constexpr int kProbedRank = 4;
inline constexpr int kPositionsAfterForced = 3;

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
  SharedNoise noise = {};

  [[nodiscard]] const Guess* certain() const;
  [[nodiscard]] int next_after_forced() const;
};

class Calibration {
public:
  // Returns the tokens that the target may pick, the likeliest first.
  [[nodiscard]] Distribution predict(const Evidence& evidence) const;
  void observe(const Evidence& evidence, Token truth);

  // It is shown what observe() learns from. The benchmarks fit the priors through it.
  using Listener = std::function<void(const Evidence& evidence, Token truth)>;
  void set_listener(Listener listener) { listener_ = std::move(listener); }

  // Lets the next few guesses set the acceptance rate, after the draft has been idle.
  void forget_acceptance() { acceptance_.forget(); }

  [[nodiscard]] AcceptanceEstimate acceptance() const;
  // This is a standard error higher, so that a few rejections in a row do not stop the drafting.
  [[nodiscard]] AcceptanceEstimate optimistic_acceptance() const;

private:
  // Each pair is for positions without a stepped guess, and with one.
  using Models = std::array<ConditionalLogit, 2>;
  static Models unfitted() {
    return {ConditionalLogit(&DraftKind::alone), ConditionalLogit(&DraftKind::beside_stepped)};
  }

  std::vector<Models> models_{1 + kPositionsAfterForced, unfitted()}; // by Evidence::after_forced
  Listener listener_;
  // The priors are from benchmarks/replay.
  MovingAverage acceptance_{0.68, 1, 0.97};
  // This says how often the target's token, after a rejection, was not even a good runner-up.
  MovingAverage beyond_probed_rank_{0.35, 10, 0.98};
};

// An engine learns these about its drafts, and keeps them from one reply to the next.
struct DraftStatistics {
  Calibration calibration;
  MovingAverage hit_rate{0.8, 8, 0.95};
};

} // namespace ssd
