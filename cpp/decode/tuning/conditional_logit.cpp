#include "decode/tuning/conditional_logit.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "decode/token_index.h"

namespace ssd {
namespace {

// Every option has two features of its own: a constant, and its shared noise.
constexpr DraftKind kEveryOption{.name = "every option",
                                 .origin = Origin::Target,
                                 .beside_stepped = {-5.08, 0, 0, 0, 0, 0},
                                 .alone = {-4.90, 0.32, 0, 0, 0, 0}};

constexpr double kLeastShare = 0.002; // Smaller shares hardly differ in their features.
constexpr double kStiffness = 30;     // The larger it is, the less one observation moves a weight.
constexpr double kDecay = 0.998;
constexpr double kFirstTrust = 10; // At first, at least one guess in this many is expected to fail.

Coefficients features_of(double share, const Guess& guess) {
  const auto [first, second] = guess.signals;
  return {1, std::log1p(share / kLeastShare) / 4, share, first, share * first, share * second};
}

// The probabilities add up to no more than `most`.
Distribution probabilities(const Options& options, std::span<const Options::Odds> odds,
                           double most) {
  Distribution tokens(odds.size());
  double total = 0;
  for (std::size_t option = 0; option < odds.size(); ++option) {
    tokens[option] = {.token = options.tokens[option], .probability = odds[option].value};
    total += odds[option].value;
  }
  normalize(tokens, std::min(total / (1 + total), most));
  return tokens;
}

} // namespace

Options::Options(const Guess* stepped, std::span<const Guess> instant, const SharedNoise& noise)
    : has_stepped(stepped != nullptr) {
  int named = stepped != nullptr ? length_of(stepped->ranked) : 0;
  for (const Guess& guess : instant) {
    named += length_of(guess.ranked);
  }
  TokenIndex index(named);
  tokens.reserve(named);
  sources.reserve(instant.size() + 2);
  const auto add = [&](const Guess& guess) {
    std::vector<Row>& rows = sources.emplace_back(Source{.kind = guess.kind, .rows = {}}).rows;
    rows.reserve(guess.ranked.size());
    for (const auto& [token, share] : softmax(guess.ranked)) {
      rows.push_back({.option = index.place_of(token), .features = features_of(share, guess)});
      tokens.resize(index.size(), token);
    }
  };
  if (stepped != nullptr) {
    add(*stepped);
  }
  std::ranges::for_each(instant, add);

  std::vector<Row> own(tokens.size());
  for (int option = 0; option < length_of(own); ++option) {
    own[option] = {.option = option,
                   .features = {1, stepped == nullptr ? noise.of(tokens[option]) : 0}};
  }
  sources.push_back({.kind = &kEveryOption, .rows = std::move(own)});
}

Options::Odds Options::odds_of(double score) const {
  constexpr double kBend = -2;
  constexpr double kLargestScore = 30;
  if (has_stepped || score < kBend) {
    return {.value = std::exp(std::min(score, kLargestScore)), .slope = 1};
  }
  const double base = 1 + (score - kBend) / 3;
  return {.value = std::exp(kBend) * base * base * base, .slope = 1 / base};
}

Distribution ConditionalLogit::predict(const Options& options) const {
  return probabilities(options, odds_of(options), trust());
}

std::vector<Options::Odds> ConditionalLogit::odds_of(const Options& options) const {
  std::vector<double> scores(options.tokens.size());
  for (const auto& [kind, rows] : options.sources) {
    const auto fit = fits_.find(kind);
    const Coefficients& weights = fit != fits_.end() ? fit->second.weights : kind->*prior_;
    for (const auto& [option, features] : rows) {
      scores[option] += std::inner_product(features.begin(), features.end(), weights.begin(), 0.0);
    }
  }
  std::vector<Options::Odds> odds(scores.size());
  std::ranges::transform(scores, odds.begin(),
                         [&](double score) { return options.odds_of(score); });
  return odds;
}

// Without this cap, a draft that is confident and wrong would begin with many long proposals.
double ConditionalLogit::trust() const {
  return clamp_probability(1 - (1 + 2 * misplaced_trust_) / (kFirstTrust + 2 * observations_));
}

void ConditionalLogit::observe(const Options& options, Token truth) {
  const std::vector<Options::Odds> odds = odds_of(options);
  const Distribution expected = probabilities(options, odds, 1);
  const auto best = std::ranges::max_element(expected, {}, &TokenProbability::probability);
  if (best->token != truth && best->probability > trust()) {
    ++misplaced_trust_;
  }
  ++observations_;
  for (const auto& [kind, rows] : options.sources) {
    Fit& fit = fits_.try_emplace(kind, Fit{.weights = kind->*prior_}).first->second;
    for (std::size_t i = 0; i < fit.weights.size(); ++i) {
      double seen = 0;
      double mean = 0;
      double square = 0;
      for (const auto& [option, features] : rows) {
        const double pull = features[i] * odds[option].slope;
        seen += expected[option].token == truth ? pull : 0;
        mean += expected[option].probability * pull;
        square += expected[option].probability * pull * pull;
      }
      fit.information[i] = kDecay * fit.information[i] + square - mean * mean;
      fit.weights[i] += (seen - mean) / (kStiffness + fit.information[i]);
    }
  }
}

} // namespace ssd
