#include "decode/tuning/calibration.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace ssd {
namespace {

constexpr double kDecay = 0.99;
constexpr double kFirstTrust = 10; // at first, at least one guess in this many is expected to fail
constexpr double kSpread = 1.3;    // of the acceptance rate, between sure and doubtful guesses
constexpr int kPositionsAfterForced = 3;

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

Coefficients features_of(const Guess& guess, std::span<const Guess> instant) {
  double support = 0;
  for (const Guess& other : instant) {
    support += other.token() == guess.token() ? other.support : -other.support;
  }
  return {1, guess.signals[0], guess.signals[1], support};
}

double LogisticRegression::probability(const Coefficients& features) const {
  const double sum = std::inner_product(features.begin(), features.end(), weights_.begin(), 0.0);
  // Without this cap, a draft that is confident and wrong would begin with long proposals.
  const double most = 1 - 1 / (kFirstTrust + 2 * observations_);
  return clamp_probability(std::min(1 / (1 + std::exp(-sum)), most));
}

void LogisticRegression::observe(const Coefficients& features, bool happened) {
  const double expected = probability(features);
  ++observations_;
  for (std::size_t i = 0; i < features.size(); ++i) {
    information_[i] =
        kDecay * information_[i] + expected * (1 - expected) * features[i] * features[i];
    weights_[i] +=
        ((happened ? 1 : 0) - expected) * features[i] / (stiffness_[i] + information_[i]);
  }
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
  const std::optional<Guess>& stepped = evidence.stepped;
  const std::vector<Guess>& instant = evidence.instant;
  const int after_forced = evidence.after_forced;
  if (const Guess* certain = evidence.certain()) {
    return {{certain->token(), 1}};
  }
  Distribution tokens;
  double rejection = 1;
  if (stepped) {
    rejection -= probability(*stepped, after_forced, instant);
    for (const Candidate& candidate : std::span(stepped->ranked).subspan(1)) {
      tokens.push_back({candidate.token, std::exp(candidate.score - stepped->ranked[1].score)});
    }
    normalize(tokens, rejection * among_runners_up_.value());
  }
  const auto offer = [&](Token token, double alone) {
    if (stepped && stepped->token() == token) {
      return;
    }
    // Where the stepped draft disagrees it is usually right, hence the square.
    const double share = rejection * (stepped ? alone * alone : alone);
    if (const auto listed = std::ranges::find(tokens, token, &TokenProbability::token);
        listed != tokens.end()) {
      listed->probability = std::max(listed->probability, share);
    } else {
      tokens.push_back({token, share});
    }
  };
  for (const Guess& guess : instant) {
    const double of_pick = probability(guess, after_forced);
    for (const Candidate& candidate : guess.ranked) {
      offer(candidate.token, of_pick * std::exp(candidate.score - guess.ranked.front().score));
    }
  }
  if (stepped) {
    tokens.insert(tokens.begin(), {stepped->token(), 1 - rejection});
  }
  std::ranges::sort(tokens, std::greater(), &TokenProbability::probability);
  return tokens;
}

void Calibration::observe(const Evidence& evidence, Token truth) {
  const auto& [stepped, instant, after_forced] = evidence;
  if (evidence.certain() != nullptr) {
    return; // every draft is right here, and would seem better than it is
  }
  for (const Guess& guess : instant) {
    learn(guess, after_forced, guess.token() == truth);
  }
  if (stepped) {
    const auto found = std::ranges::find(stepped->ranked, truth, &Candidate::token);
    const auto rank = found - stepped->ranked.begin();
    learn(*stepped, after_forced, rank == 0, instant);
    acceptance_.add(rank == 0 ? 1 : 0);
    if (rank > 0) {
      among_runners_up_.add(found != stepped->ranked.end() ? 1 : 0);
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

double Calibration::probability(const Guess& guess, int after_forced,
                                std::span<const Guess> instant) const {
  const auto fitted = regressions_.find({guess.kind, after_forced});
  return (fitted != regressions_.end() ? fitted->second : LogisticRegression(*guess.kind))
      .probability(features_of(guess, instant));
}

void Calibration::learn(const Guess& guess, int after_forced, bool accepted,
                        std::span<const Guess> instant) {
  regressions_.try_emplace({guess.kind, after_forced}, *guess.kind)
      .first->second.observe(features_of(guess, instant), accepted);
}

} // namespace ssd
