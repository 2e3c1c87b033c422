// How long a model's pass takes, by its number of tokens.
#pragma once

#include <array>

#include "decode/model.h"

namespace ssd {

// A Kalman filter on the logarithms of the times. All sizes share a level, which drifts with the
// machine, a slope and a smooth bend. So a pass of one size updates the estimate for every other,
// and one slow pass does not make its size look too costly ever to try again.
class CostCurve {
public:
  static constexpr int kSizes = 1 + kMaxLookahead;
  using Covariance = std::array<std::array<double, kSizes>, kSizes>;

  // `seconds` is a guess at one token's time, which the first pass replaces. The curve starts
  // straight, as a small model's is.
  explicit CostCurve(double seconds = 1);
  // A target's starts flat, and then bends upwards. For `experts_used`, see ModelLimits.
  static CostCurve of_target(double experts_used);

  [[nodiscard]] double seconds(int tokens) const;
  [[nodiscard]] bool measured() const { return measured_; }
  // A first guess for another number of threads.
  [[nodiscard]] CostCurve scaled(double factor) const;

  void observe(int tokens, double seconds);
  // Lets the next pass set the level, when the present one may be out of date.
  void forget_level();

private:
  void add_to_covariance(double level, double shape);

  std::array<double, kSizes> log_seconds_{};
  Covariance covariance_{};
  double last_excess_ = 0; // how far the last pass lay beyond what noise explains
  bool measured_ = false;
};

} // namespace ssd
