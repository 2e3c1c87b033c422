#include "decode/acceptance.h"

#include <algorithm>
#include <cmath>

namespace ssd {
namespace {

constexpr int kOptions = 12;            // the pick and its runners-up
constexpr std::size_t kWidestDraw = 64; // any distribution will do, and a short one is cheap
constexpr int kMostFavouredOutcomes = 3;

double chance_of(Token token, const Distribution& distribution) {
  const auto found = std::ranges::find(distribution, token, &Option::token);
  return found == distribution.end() ? 0 : found->chance;
}

Token draw(const Distribution& distribution, double uniform) {
  Token drawn = distribution.front().token;
  for (const auto& [token, chance] : distribution) {
    if (chance > 0 && uniform >= 0) {
      drawn = token;
      uniform -= chance;
    }
  }
  return drawn;
}

// Saguaro sampling. What the draft draws too seldom, the target's correction lands on more often,
// and the draft's likeliest tokens are the outcomes that get prepared.
Distribution with_likeliest_scaled(const Distribution& distribution, int count, double factor) {
  Distribution scaled = distribution;
  for (Option& option : std::span(scaled).first(std::min(count, length_of(scaled)))) {
    option.chance *= factor;
  }
  return normalize(scaled) ? scaled : distribution;
}

Guess draw_guess(const Strategy& strategy, Sampler& draft, std::span<const float> logits,
                 Tokens history) {
  Distribution natural = draft.distribution(logits, history);
  natural.resize(std::min(natural.size(), kWidestDraw));
  normalize(natural);
  const int favoured = std::min(strategy.branches, kMostFavouredOutcomes);
  Distribution drawn_from = with_likeliest_scaled(natural, favoured, strategy.saguaro_c);
  const Token pick = draw(drawn_from, draft.fresh_uniform(Sampler::Stream::Draft));

  std::vector<Candidate> ranked{{.token = pick, .score = 0}};
  for (const Candidate& candidate : draft.best(logits, history, kOptions)) {
    if (candidate.token != pick) {
      ranked.push_back(candidate);
    }
  }
  // Even an unlikely draw is often kept, because the target finds it about as likely.
  const double likelihood = chance_of(pick, natural);
  const double overdrawn = std::max(1.0, chance_of(pick, drawn_from) / likelihood);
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
  if (uniform() * chance_of(token, guess.drawn_from) < chance_of(token, rest)) {
    return token;
  }
  for (const auto& [drawable, chance] : guess.drawn_from) {
    if (const auto own = std::ranges::find(rest, drawable, &Option::token); own != rest.end()) {
      own->chance = std::max(0.0, own->chance - chance);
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

Guess guess_token(const Strategy& strategy, Sampler& draft, std::span<const float> logits,
                  Tokens history) {
  return strategy.acceptance == Acceptance::Rejection && !draft.greedy()
             ? draw_guess(strategy, draft, logits, history)
             : guess_with_shared_noise(draft, logits, history);
}

Token settle_token(const Strategy& strategy, Sampler& target, std::span<const float> logits,
                   Tokens history, const Guess* guess) {
  if (guess != nullptr && !guess->drawn_from.empty()) {
    return keep_or_correct(target, logits, history, *guess);
  }
  if (guess != nullptr && strategy.acceptance == Acceptance::TopK) {
    const std::span<const Candidate> best = target.best(logits, history, strategy.accept_top_k);
    if (std::ranges::find(best, guess->token(), &Candidate::token) != best.end()) {
      return guess->token();
    }
  }
  return target.pick(logits, history);
}

} // namespace ssd
