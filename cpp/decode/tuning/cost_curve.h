// How long a model's pass takes, by its number of tokens.
#pragma once

#include <array>

#include "decode/model.h"

namespace ssd {

// A Kalman filter on the logarithms of the times. They share a level that drifts with the machine,
// a slope and a smooth bend, so a pass of any size says something of every other, and a slow one
// does not rule its own size out.
class CostCurve {
public:
  static constexpr int kSizes = 1 + kMaxLookahead;
  using Covariance = std::array<std::array<double, kSizes>, kSizes>;

  // From a guess at the time for one token, which the first pass overrules. For `experts_used`, see
  // ModelLimits.
  explicit CostCurve(double seconds = 1, double experts_used = 1);

  [[nodiscard]] double seconds(int tokens) const;
  [[nodiscard]] bool measured() const { return measured_; }
  // As a guess for another number of threads.
  [[nodiscard]] CostCurve scaled(double factor) const;

  void observe(int tokens, double seconds);
  // Lets the next pass set the level, because this one may be out of date.
  void doubt_level();

private:
  void add_to_covariance(double level, double shape);

  std::array<double, kSizes> log_seconds_{};
  Covariance covariance_{};
  double last_excess_ = 0; // how far the last pass lay beyond what noise explains
  bool measured_ = false;
};

} // namespace ssd
