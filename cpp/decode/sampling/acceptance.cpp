#include "decode/sampling/acceptance.h"

#include <algorithm>
#include <cmath>

#include "decode/sampling/saguaro_sampling.h"

namespace ssd {
namespace {

constexpr int kRanked = 12; // tokens in a guess: the pick and its runners-up
// Rejection sampling is exact for any draft distribution, and a short one is cheap.
constexpr std::size_t kMostDrawable = 64;
constexpr double kSignalUnit = 3; // It brings log-odds to the size of a guess's other features.

double log_odds(double probability) {
  const double clamped = clamp_probability(probability);
  return std::log(clamped / (1 - clamped));
}

double probability_of(Token token, const Distribution& distribution) {
  const auto found = std::ranges::find(distribution, token, &TokenProbability::token);
  return found == distribution.end() ? 0 : found->probability;
}

Token draw(const Distribution& distribution, double uniform) {
  Token drawn = distribution.front().token;
  for (const auto& [token, probability] : distribution) {
    if (probability > 0 && uniform >= 0) {
      drawn = token;
      uniform -= probability;
    }
  }
  return drawn;
}

Guess draw_guess(const SpeculationOptions& options, Sampler& draft, Logits logits, Tokens history) {
  Distribution natural = draft.distribution(logits, history);
  natural.resize(std::min(natural.size(), kMostDrawable));
  normalize(natural);
  Distribution drawn_from = saguaro_distribution(natural, options.branches, options.saguaro_c);
  const Token pick = draw(drawn_from, draft.fresh_uniform(Sampler::Stream::Draft));

  // The confidence starts at 0.4: the target often keeps an unlikely draw, because the test is on
  // the ratio of the two probabilities.
  const double likelihood = probability_of(pick, natural);
  const double overdrawn = std::max(1.0, probability_of(pick, drawn_from) / likelihood);
  const double odds = log_odds((0.4 + 0.57 * likelihood) / overdrawn);

  // The runners-up share the probability that is left.
  Distribution others = softmax(draft.best(logits, history, kRanked));
  std::erase_if(others,
                [&](const auto& each) { return each.token == pick || each.probability == 0; });
  normalize(others);
  std::vector<Candidate> ranked{{.token = pick, .score = odds}};
  for (const auto& [token, share] : others) {
    ranked.push_back({.token = token, .score = std::log(share)});
  }
  return {.ranked = std::move(ranked),
          .signals = {odds / kSignalUnit},
          .drawn_from = std::move(drawn_from)};
}

// Keeps the guess with probability min(1, p/q), and otherwise draws from max(p - q, 0).
Token rejection_sample(Sampler& target, Logits logits, Tokens history, const Guess& guess) {
  const auto uniform = [&] { return target.fresh_uniform(Sampler::Stream::Target); };
  Distribution residual = target.distribution(logits, history);
  const Token token = guess.token();
  if (uniform() * probability_of(token, guess.drawn_from) < probability_of(token, residual)) {
    return token;
  }
  for (const auto& [drawable, probability] : guess.drawn_from) {
    if (const auto own = std::ranges::find(residual, drawable, &TokenProbability::token);
        own != residual.end()) {
      own->probability = std::max(0.0, own->probability - probability);
    }
  }
  return normalize(residual) ? draw(residual, uniform()) : residual.front().token;
}

} // namespace

Guess guess_with_shared_noise(Sampler& draft, Logits logits, Tokens history) {
  const std::span<const Candidate> ranked = draft.rank(logits, history, kRanked);
  double total = 0;
  for (const Candidate& candidate : ranked) {
    total += std::exp(candidate.score - ranked.front().score);
  }
  return {.ranked = {ranked.begin(), ranked.end()}, .signals = {log_odds(1 / total) / kSignalUnit}};
}

Guess guess_token(const SpeculationOptions& options, Sampler& draft, Logits logits,
                  Tokens history) {
  return options.acceptance == Acceptance::Rejection && !draft.greedy()
             ? draw_guess(options, draft, logits, history)
             : guess_with_shared_noise(draft, logits, history);
}

Token verify_token(const SpeculationOptions& options, Sampler& target, Logits logits,
                   Tokens history, const Guess* guess) {
  if (guess != nullptr && !guess->drawn_from.empty()) {
    return rejection_sample(target, logits, history, *guess);
  }
  if (guess != nullptr && options.acceptance == Acceptance::TopK) {
    const std::span<const Candidate> best = target.best(logits, history, options.accept_top_k);
    if (std::ranges::find(best, guess->token(), &Candidate::token) != best.end()) {
      return guess->token();
    }
  }
  return target.pick(logits, history);
}

} // namespace ssd
