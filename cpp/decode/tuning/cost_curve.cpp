#include "decode/tuning/cost_curve.h"

#include <algorithm>
#include <cmath>

namespace ssd {
namespace {

// A token's arithmetic is at first taken to last this share of the time for reading the weights.
constexpr double kAssumedArithmetic = 0.28;
constexpr double kSlopeShare = 0.2; // A straight curve adds this share of a pass for each token.
constexpr double kAssumedExpertShare = 0.4; // of a pass over one token, if there are experts

// Variances of logarithms.
constexpr double kNoise = 0.06 * 0.06;
constexpr double kLevelDrift = 0.03 * 0.03; // in one pass
constexpr double kUnknownLevel = 25;
constexpr double kRoofline = 1;
constexpr double kSlope = 0.3 * 0.3;
constexpr double kBend = 0.12 * 0.12;
constexpr double kBendWidth = 0.3;
constexpr double kShapeDrift = 0.002; // in one pass, as a share of the first uncertainty
constexpr double kOutlierDeviations = 2.5;

double straight_shape(int index) { return std::log1p(kSlopeShare * index); }

// A pass takes as long as the slower of reading and arithmetic, and a little longer where they
// meet.
double roofline(int tokens) { return std::cbrt(1 + std::pow(kAssumedArithmetic * tokens, 3)); }

// In a mixture of experts, a further token also reads the experts that no earlier token chose. They
// are taken to choose at random.
double assumed_shape(int index, double experts_used) {
  const double experts_read = (1 - std::pow(1 - experts_used, index + 1)) / experts_used;
  return std::log(roofline(index + 1) / roofline(1) + kAssumedExpertShare * (experts_read - 1));
}

CostCurve::Covariance shape_covariance() {
  CostCurve::Covariance covariance{};
  for (int i = 0; i < CostCurve::kSizes; ++i) {
    for (int j = 0; j < CostCurve::kSizes; ++j) {
      const double distance = (straight_shape(i) - straight_shape(j)) / kBendWidth;
      covariance[i][j] = kRoofline * assumed_shape(i, 1) * assumed_shape(j, 1) +
                         kSlope * straight_shape(i) * straight_shape(j) +
                         kBend * std::exp(-distance * distance / 2);
    }
  }
  return covariance;
}

} // namespace

CostCurve::CostCurve(double seconds) {
  for (int index = 0; index < kSizes; ++index) {
    log_seconds_[index] = std::log(seconds) + straight_shape(index);
  }
  add_to_covariance(kUnknownLevel, 1);
}

CostCurve CostCurve::of_target(double experts_used) {
  CostCurve curve;
  for (int index = 0; index < kSizes; ++index) {
    curve.log_seconds_[index] = assumed_shape(index, experts_used);
  }
  return curve;
}

// More tokens never take less time, whatever noise suggests.
double CostCurve::seconds(int tokens) const {
  const int known = std::clamp(tokens, 1, kSizes);
  return std::exp(std::ranges::max(std::span(log_seconds_).first(known))) *
         std::max(tokens, known) / known;
}

CostCurve CostCurve::scaled(double factor) const {
  CostCurve guess = *this;
  for (double& value : guess.log_seconds_) {
    value += std::log(factor);
  }
  guess.add_to_covariance(kUnknownLevel, 0.25);
  guess.measured_ = false;
  return guess;
}

void CostCurve::observe(int tokens, double seconds) {
  if (tokens > kSizes || seconds <= 0) {
    return;
  }
  const int seen = tokens - 1;
  add_to_covariance(kLevelDrift, kShapeDrift);
  const auto variance = [&] { return covariance_[seen][seen] + kNoise; };
  const auto within_noise = [&](double surprise) {
    const double most = kOutlierDeviations * std::sqrt(variance());
    return std::clamp(surprise, -most, most);
  };

  // One outlier is a stall. A second on the same side means that the machine has changed.
  const double surprise = std::log(seconds) - log_seconds_[seen];
  if ((surprise - within_noise(surprise)) * last_excess_ > 0) {
    forget_level();
  }
  const double believed = within_noise(surprise);
  last_excess_ = surprise - believed;

  const std::array<double, kSizes> related = covariance_[seen];
  const double total = variance();
  for (int i = 0; i < kSizes; ++i) {
    log_seconds_[i] += believed * related[i] / total;
    for (int j = 0; j < kSizes; ++j) {
      covariance_[i][j] -= related[i] * related[j] / total;
    }
  }
  measured_ = true;
}

void CostCurve::forget_level() { add_to_covariance(kUnknownLevel, 0); }

void CostCurve::add_to_covariance(double level, double shape) {
  static const Covariance kShapeCovariance = shape_covariance();
  for (int i = 0; i < kSizes; ++i) {
    for (int j = 0; j < kSizes; ++j) {
      covariance_[i][j] += level + shape * kShapeCovariance[i][j];
    }
  }
}

} // namespace ssd
