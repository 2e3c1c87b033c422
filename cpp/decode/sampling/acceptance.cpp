#include "decode/sampling/acceptance.h"

#include <algorithm>
#include <cmath>

namespace ssd {
namespace {

constexpr int kOptions = 12;            // the pick and its runners-up
constexpr std::size_t kWidestDraw = 64; // any distribution will do, and a short one is cheap
constexpr int kMostFavouredOutcomes = 3;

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

// Saguaro sampling. What the draft draws too seldom, the target's correction lands on more often,
// and the draft's likeliest tokens are the outcomes that get prepared.
Distribution with_likeliest_scaled(const Distribution& distribution, int count, double factor) {
  Distribution scaled = distribution;
  for (TokenProbability& option : std::span(scaled).first(std::min(count, length_of(scaled)))) {
    option.probability *= factor;
  }
  return normalize(scaled) ? scaled : distribution;
}

Guess draw_guess(const SpeculationOptions& options, Sampler& draft, std::span<const float> logits,
                 Tokens history) {
  Distribution natural = draft.distribution(logits, history);
  natural.resize(std::min(natural.size(), kWidestDraw));
  normalize(natural);
  const int favoured = std::min(options.branches, kMostFavouredOutcomes);
  Distribution drawn_from = with_likeliest_scaled(natural, favoured, options.saguaro_c);
  const Token pick = draw(drawn_from, draft.fresh_uniform(Sampler::Stream::Draft));

  std::vector<Candidate> ranked{{.token = pick, .score = 0}};
  for (const Candidate& candidate : draft.best(logits, history, kOptions)) {
    if (candidate.token != pick) {
      ranked.push_back(candidate);
    }
  }
  // Even an unlikely draw is often kept, because the target finds it about as likely.
  const double likelihood = probability_of(pick, natural);
  const double overdrawn = std::max(1.0, probability_of(pick, drawn_from) / likelihood);
  return {.ranked = std::move(ranked),
          .confidence = (0.4 + 0.57 * likelihood) / overdrawn,
          .drawn_from = std::move(drawn_from)};
}

// Keeps the guess with probability min(1, p/q), and otherwise draws from max(p - q, 0).
Token keep_or_correct(Sampler& target, std::span<const float> logits, Tokens history,
                      const Guess& guess) {
  const auto uniform = [&] { return target.fresh_uniform(Sampler::Stream::Target); };
  Distribution rest = target.distribution(logits, history);
  const Token token = guess.token();
  if (uniform() * probability_of(token, guess.drawn_from) < probability_of(token, rest)) {
    return token;
  }
  for (const auto& [drawable, probability] : guess.drawn_from) {
    if (const auto own = std::ranges::find(rest, drawable, &TokenProbability::token);
        own != rest.end()) {
      own->probability = std::max(0.0, own->probability - probability);
    }
  }
  return normalize(rest) ? draw(rest, uniform()) : rest.front().token;
}

} // namespace

Guess guess_with_shared_noise(Sampler& draft, std::span<const float> logits, Tokens history) {
  const std::span<const Candidate> ranked = draft.rank(logits, history, kOptions);
  double total = 0;
  for (const Candidate& candidate : ranked) {
    total += std::exp(candidate.score - ranked.front().score);
  }
  return {.ranked = {ranked.begin(), ranked.end()}, .confidence = 1 / total, .drawn_from = {}};
}

Guess guess_token(const SpeculationOptions& options, Sampler& draft, std::span<const float> logits,
                  Tokens history) {
  return options.acceptance == Acceptance::Rejection && !draft.greedy()
             ? draw_guess(options, draft, logits, history)
             : guess_with_shared_noise(draft, logits, history);
}

Token verify_token(const SpeculationOptions& options, Sampler& target,
                   std::span<const float> logits, Tokens history, const Guess* guess) {
  if (guess != nullptr && !guess->drawn_from.empty()) {
    return keep_or_correct(target, logits, history, *guess);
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
