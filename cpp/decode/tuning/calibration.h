// Learns how often the target agrees with the draft and with the lookup.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "decode/drafts/lookup.h"
#include "decode/sampling/acceptance.h"

namespace ssd {

// A mean in which older values fade.
class MovingAverage {
public:
  // `weight` is how many values `prior` counts for; each value leaves `memory` of those before it.
  MovingAverage(double prior, double weight, double memory)
      : value_(prior), weight_(weight), memory_(memory) {}

  void add(double value, double weight = 1) {
    weight_ = memory_ * weight_ + weight;
    value_ += (value - value_) * weight / weight_;
  }
  // Lets the next few values outweigh all before them.
  void doubt() { weight_ = std::min(weight_, 2.0); }

  [[nodiscard]] double value() const { return value_; }
  [[nodiscard]] double weight() const { return weight_; }

private:
  double value_;
  double weight_;
  double memory_;
};

// Logistic regression, fitted one observation at a time.
class LogisticRegression {
public:
  using Features = std::array<double, 3>;

  // The stiffer a weight, the less an observation moves it.
  LogisticRegression(const Features& weights, const Features& stiffness)
      : weights_(weights), stiffness_(stiffness) {}

  [[nodiscard]] double probability(const Features& features) const;
  void observe(const Features& features, bool happened);

private:
  Features weights_;
  Features stiffness_;
  Features evidence_{};
  double observations_ = 0;
};

// The draft's record, with no regard to its confidence.
struct Agreement {
  double acceptance; // of its pick
  double exponent;   // after a rejection, its best F tokens all fail with probability F^-exponent

  // A draft is sure about half of the time, and in doubt otherwise.
  [[nodiscard]] Agreement when_sure() const;
  [[nodiscard]] Agreement when_in_doubt() const;

  // That the target's token is none of the draft's best `count`.
  [[nodiscard]] double misses(int count) const;
  // That it is the one at `rank`, counted from zero.
  [[nodiscard]] double hits(int rank) const { return misses(rank) - misses(rank + 1); }
};

// What is known about one position.
struct Evidence {
  std::optional<Guess> guess;
  std::optional<Match> match;
};

class Calibration {
public:
  // The tokens that the target may pick, the likeliest first.
  [[nodiscard]] std::vector<TokenProbability> options(const Evidence& evidence) const;
  void observe(const Evidence& evidence, Token truth);

  // For a text that the draft has not followed for a while.
  void doubt_agreement() { acceptance_.doubt(); }

  [[nodiscard]] Agreement agreement() const;
  // A standard error better, so that a few rejections in a row do not stop the drafting.
  [[nodiscard]] Agreement hopeful_agreement() const;

private:
  // The priors were fitted to SmolLM2 models on mixed prompts.
  LogisticRegression pick_{{0, 1, 0.25}, {6, 14, 30}};
  LogisticRegression lookup_{{-2.6, 1.2, 1.8}, {12, 12, 12}};
  MovingAverage acceptance_{0.75, 1, 0.97};
  MovingAverage among_runners_up_{0.85, 4, 0.9}; // after a rejection, like the next
  MovingAverage past_rank_{0.4, 10, 0.98};
};

} // namespace ssd
