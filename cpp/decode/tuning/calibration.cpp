#include "decode/tuning/calibration.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace ssd {
namespace {

constexpr double kSpread = 1.3; // of the acceptance rate, between sure and doubtful guesses

} // namespace

const Guess* Evidence::certain() const {
  const auto found = std::ranges::find_if(instant, &Guess::is_certain);
  return found != instant.end() ? &*found : nullptr;
}

int Evidence::next_after_forced() const {
  if (certain() != nullptr) {
    return 1;
  }
  return after_forced > 0 && after_forced < kPositionsAfterForced ? after_forced + 1 : 0;
}

AcceptanceEstimate AcceptanceEstimate::when_sure() const {
  return {std::min(1.0, rate + kSpread * rate * (1 - rate)), exponent};
}

AcceptanceEstimate AcceptanceEstimate::when_in_doubt() const {
  return {std::max(0.0, 2 * rate - when_sure().rate), exponent};
}

double AcceptanceEstimate::misses(int count) const {
  return count == 0 ? 1 : (1 - rate) * std::pow(count, -exponent);
}

Distribution Calibration::predict(const Evidence& evidence) const {
  const auto& [stepped, instant, after_forced, noise] = evidence;
  if (const Guess* certain = evidence.certain()) {
    return {{certain->token(), 1}};
  }
  Distribution tokens = models_[after_forced][stepped ? 1 : 0].predict(
      {stepped ? &*stepped : nullptr, instant, noise});
  std::ranges::sort(tokens, std::greater(), &TokenProbability::probability);
  return tokens;
}

void Calibration::observe(const Evidence& evidence, Token truth) {
  const auto& [stepped, instant, after_forced, noise] = evidence;
  if (evidence.certain() != nullptr) {
    return; // every draft is right here, and would seem better than it is
  }
  if (listener_) {
    listener_(evidence, truth);
  }
  auto& [alone, beside_stepped] = models_[after_forced];
  if (!instant.empty()) {
    alone.observe({nullptr, instant, noise}, truth);
  }
  if (stepped) {
    beside_stepped.observe({&*stepped, instant, noise}, truth);
    const auto rank =
        std::ranges::find(stepped->ranked, truth, &Candidate::token) - stepped->ranked.begin();
    acceptance_.add(rank == 0 ? 1 : 0);
    if (rank > 0) {
      beyond_probed_rank_.add(rank >= kProbedRank ? 1 : 0);
    }
  }
}

AcceptanceEstimate Calibration::acceptance() const {
  return {.rate = clamp_probability(acceptance_.value()),
          .exponent =
              -std::log(clamp_probability(beyond_probed_rank_.value())) / std::log(kProbedRank)};
}

AcceptanceEstimate Calibration::optimistic_acceptance() const {
  const auto [rate, exponent] = acceptance();
  const double error = std::sqrt(rate * (1 - rate) / acceptance_.weight());
  return {.rate = clamp_probability(rate + error), .exponent = exponent};
}

} // namespace ssd
