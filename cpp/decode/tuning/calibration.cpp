#include "decode/tuning/calibration.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace ssd {
namespace {

constexpr double kMemory = 0.99;
constexpr double kFirstTrust = 10; // at first, at least one in this many is expected to fail
constexpr double kLeastProbability = 0.004;
constexpr double kSpread = 1.3; // of acceptance with confidence
constexpr int kTellingRank = 4; // the exponent is read off the misses of this many tokens

double bounded(double probability) {
  return std::clamp(probability, kLeastProbability, 1 - kLeastProbability);
}

LogisticRegression::Features features_of(const Match& match) {
  return {1, std::log(match.length), match.unanimity};
}

LogisticRegression::Features features_of(const Guess& guess, const std::optional<Match>& match) {
  const double confidence = bounded(guess.confidence);
  const double strength = match ? std::log1p(match->length) * match->unanimity : 0;
  const bool seconded = match && match->next == guess.token();
  return {1, std::log(confidence / (1 - confidence)), seconded ? strength : -strength};
}

} // namespace

double LogisticRegression::probability(const Features& features) const {
  const double sum = std::inner_product(features.begin(), features.end(), weights_.begin(), 0.0);
  // Certainty has to be earned, or a draft that is sure and wrong would begin with long proposals.
  return bounded(std::min(1 / (1 + std::exp(-sum)), 1 - 1 / (kFirstTrust + 2 * observations_)));
}

void LogisticRegression::observe(const Features& features, bool happened) {
  const double expected = probability(features);
  ++observations_;
  for (std::size_t i = 0; i < features.size(); ++i) {
    evidence_[i] = kMemory * evidence_[i] + expected * (1 - expected) * features[i] * features[i];
    weights_[i] += ((happened ? 1 : 0) - expected) * features[i] / (stiffness_[i] + evidence_[i]);
  }
}

Agreement Agreement::when_sure() const {
  return {std::min(1.0, acceptance + kSpread * acceptance * (1 - acceptance)), exponent};
}

Agreement Agreement::when_in_doubt() const {
  return {std::max(0.0, 2 * acceptance - when_sure().acceptance), exponent};
}

double Agreement::misses(int count) const {
  return count == 0 ? 1 : (1 - acceptance) * std::pow(count, -exponent);
}

std::vector<TokenProbability> Calibration::options(const Evidence& evidence) const {
  const auto& [guess, match] = evidence;
  std::vector<TokenProbability> options;
  double rejection = 1;
  if (guess) {
    rejection -= pick_.probability(features_of(*guess, match));
    for (const Candidate& candidate : std::span(guess->ranked).subspan(1)) {
      options.push_back({candidate.token, std::exp(candidate.score - guess->ranked[1].score)});
    }
    normalize(options, rejection * among_runners_up_.value());
  }
  if (match && (!guess || guess->token() != match->next)) {
    // A draft that passes over what the lookup found is usually right to.
    const double alone = lookup_.probability(features_of(*match));
    const double probability = rejection * (guess ? alone * alone : alone);
    if (const auto listed = std::ranges::find(options, match->next, &TokenProbability::token);
        listed != options.end()) {
      listed->probability = std::max(listed->probability, probability);
    } else {
      options.push_back({match->next, probability});
    }
  }
  if (guess) {
    options.insert(options.begin(), {guess->token(), 1 - rejection});
  }
  std::ranges::sort(options, std::greater(), &TokenProbability::probability);
  return options;
}

void Calibration::observe(const Evidence& evidence, Token truth) {
  const auto& [guess, match] = evidence;
  if (match) {
    lookup_.observe(features_of(*match), match->next == truth);
  }
  if (guess) {
    const auto found = std::ranges::find(guess->ranked, truth, &Candidate::token);
    const auto rank = found - guess->ranked.begin();
    pick_.observe(features_of(*guess, match), rank == 0);
    acceptance_.add(rank == 0 ? 1 : 0);
    if (rank > 0) {
      among_runners_up_.add(found != guess->ranked.end() ? 1 : 0);
      past_rank_.add(rank >= kTellingRank ? 1 : 0);
    }
  }
}

Agreement Calibration::agreement() const {
  return {.acceptance = bounded(acceptance_.value()),
          .exponent = -std::log(bounded(past_rank_.value())) / std::log(kTellingRank)};
}

Agreement Calibration::hopeful_agreement() const {
  const auto [acceptance, exponent] = agreement();
  const double error = std::sqrt(acceptance * (1 - acceptance) / acceptance_.weight());
  return {.acceptance = bounded(acceptance + error), .exponent = exponent};
}

} // namespace ssd
