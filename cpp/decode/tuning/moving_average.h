#pragma once

#include <algorithm>

namespace ssd {

// An exponentially weighted mean.
class MovingAverage {
public:
  // `prior` counts for `weight` values. Each new value multiplies all earlier weights by `decay`.
  MovingAverage(double prior, double weight, double decay)
      : value_(prior), weight_(weight), decay_(decay) {}

  void add(double value, double weight = 1) {
    weight_ = decay_ * weight_ + weight;
    value_ += (value - value_) * weight / weight_;
  }
  // Lets the next few values outweigh all before them.
  void forget() { weight_ = std::min(weight_, 2.0); }

  [[nodiscard]] double value() const { return value_; }
  [[nodiscard]] double weight() const { return weight_; }

private:
  double value_;
  double weight_;
  double decay_;
};

} // namespace ssd
