#include <doctest/doctest.h>

#include <cmath>

#include "decode/fixture.h"

namespace ssd::test {
namespace {

constexpr Script kTinyTarget{.vocabulary = 4};
constexpr Script kTinyDraft{.vocabulary = 4, .parameters = 0.2, .disagreement = 2, .pass_ms = 3};
constexpr double kTemperature = 2;
constexpr int kLength = 5;
constexpr int kReplies = 1 << (2 * kLength);
constexpr int kDraws = 5000 / kThinning;
constexpr double kMostMisfit = 3.5;

// Every reply's probability, from the softmax itself.
std::vector<double> exact_distribution(double temperature) {
  std::vector<double> probabilities(kReplies, 1);
  for (int reply = 0; reply < kReplies; ++reply) {
    std::vector<Token> text{1};
    for (int shift = 2 * (kLength - 1); shift >= 0; shift -= 2) {
      const std::vector<float> logits = scripted_logits(kTinyTarget, text);
      const auto weight = [&](Token token) {
        const double penalty = token == text.back() ? NoRepeatProcessor::kPenalty : 0;
        return std::exp((logits[token] - penalty) / temperature);
      };
      const Token token = (reply >> shift) & 3;
      probabilities[reply] *= weight(token) / (weight(0) + weight(1) + weight(2) + weight(3));
      text.push_back(token);
    }
  }
  return probabilities;
}

// Pearson's statistic, as standard deviations above its mean. Rare replies are pooled.
double misfit(const std::vector<int>& counts, const std::vector<double>& probabilities) {
  double statistic = 0;
  double freedom = 0;
  double rare_seen = 0;
  double rare_expected = 1e-9;
  for (std::size_t reply = 0; reply < counts.size(); ++reply) {
    if (const double expected = probabilities[reply] * kDraws; expected >= 10) {
      statistic += std::pow(counts[reply] - expected, 2) / expected;
      ++freedom;
    } else {
      rare_seen += counts[reply];
      rare_expected += expected;
    }
  }
  statistic += std::pow(rare_seen - rare_expected, 2) / rare_expected;
  return (statistic - freedom) / std::sqrt(2 * freedom);
}

// Returns the counts of all the replies together.
Summary check_distribution(const SpeculationOptions& options) {
  Fixture fixture(kTinyTarget, kTinyDraft);
  Request request = request_for({1}, kLength, options.mode);
  request.speculation = options;
  std::vector<int> counts(kReplies);
  Summary total;
  for (int seed = 0; seed < kDraws; ++seed) {
    const Fixture::Run run = fixture.run(request, kTemperature, seed);
    int reply = 0;
    for (const Token token : run.tokens) {
      reply = 4 * reply + token;
    }
    ++counts.at(reply);
    total.accepted_tokens += run.summary.accepted_tokens;
    total.drafted_tokens += run.summary.drafted_tokens;
    total.cache_hits += run.summary.cache_hits;
    total.cache_misses += run.summary.cache_misses;
  }
  REQUIRE(misfit(counts, exact_distribution(kTemperature)) < kMostMisfit);
  // With all of the draws, a small bias would show.
  REQUIRE((kThinning > 1 || misfit(counts, exact_distribution(0.9 * kTemperature)) > kMostMisfit));
  return total;
}

void check_rejection(Mode mode, Fallback fallback) {
  for (const double c : {1.0, 0.4, 0.0}) {
    const Summary total = check_distribution({.mode = mode,
                                              .branches = 2,
                                              .fallback = fallback,
                                              .acceptance = Acceptance::Rejection,
                                              .saguaro_c = c});
    REQUIRE(total.accepted_tokens > 0);
    REQUIRE(total.accepted_tokens < total.drafted_tokens);
    REQUIRE((mode != Mode::Ssd || (total.cache_hits > 0 && total.cache_misses > 0)));
  }
}

TEST_CASE("coupled draws from the target's distribution") {
  for (const Mode mode : kModes) {
    check_distribution({.mode = mode});
  }
}

TEST_CASE("rejection does in sd") { check_rejection(Mode::Sd, Fallback::Auto); }
TEST_CASE("rejection does with fallback auto") { check_rejection(Mode::Ssd, Fallback::Auto); }
TEST_CASE("rejection does with fallback draft") { check_rejection(Mode::Ssd, Fallback::Draft); }
TEST_CASE("rejection does with fallback ngram") { check_rejection(Mode::Ssd, Fallback::Lookup); }
TEST_CASE("rejection does with fallback none") { check_rejection(Mode::Ssd, Fallback::None); }

// One position, whose guess goes through `tamper` on its way to the target.
struct Position {
  template <class Tamper> Position(double c, Tamper tamper) {
    const SpeculationOptions options{
        .branches = 2, .acceptance = Acceptance::Rejection, .saguaro_c = c};
    const std::vector<float> p{1.0F, 1.5F, 0.0F, -0.5F, -20};
    const std::vector<float> q{1.5F, 0.5F, 0.25F, 0.0F, -20};
    const std::vector<Token> history{4};
    std::vector<int> counts(4);
    for (int seed = 0; seed < kDraws; ++seed) {
      Sampler draft = scripted_sampler(1, seed);
      Sampler target = scripted_sampler(1, seed);
      Guess guess = guess_token(options, draft, q, history);
      const bool used = tamper(guess, draft.distribution(q, history));
      const Token token = verify_token(options, target, p, history, used ? &guess : nullptr);
      ++counts.at(token);
      kept += token == guess.token() ? 1 : 0;
      corrected_to_favoured += token != guess.token() && token < 2 ? 1 : 0;
    }
    const double sum = std::exp(p[0]) + std::exp(p[1]) + std::exp(p[2]) + std::exp(p[3]);
    fits = misfit(counts, {std::exp(p[0]) / sum, std::exp(p[1]) / sum, std::exp(p[2]) / sum,
                           std::exp(p[3]) / sum}) < kMostMisfit;
  }

  bool fits;
  int kept = 0;
  int corrected_to_favoured = 0;
};

bool untouched(Guess& /*guess*/, const Distribution& /*natural*/) { return true; }

TEST_CASE("planted biases are caught") {
  REQUIRE(Position(0.4, untouched).fits);
  const auto verify_with_unscaled_q = [](Guess& guess, const Distribution& natural) {
    guess.drawn_from = natural;
    return true;
  };
  const auto drop_by_the_token_drawn = [](Guess& guess, const Distribution& /*natural*/) {
    return guess.token() != 0;
  };
  REQUIRE(!Position(0.4, verify_with_unscaled_q).fits);
  REQUIRE(!Position(0.4, drop_by_the_token_drawn).fits);
}

TEST_CASE("a lower c trades acceptance for corrections that were foreseen") {
  const Position off(1, untouched);
  const Position on(0.1, untouched);
  REQUIRE(on.kept < 0.8 * off.kept);
  REQUIRE(on.corrected_to_favoured > 1.5 * off.corrected_to_favoured);
}

TEST_CASE("top k keeps only what is among the target's best") {
  for (const Mode mode : {Mode::Sd, Mode::Ssd}) {
    for (const int k : {1, 3}) {
      Fixture fixture({}, {.parameters = 0.1, .disagreement = 1.5, .pass_ms = 1, .token_ms = 0});
      Request request = request_for(kPrompt, 200, mode);
      request.speculation.acceptance = Acceptance::TopK;
      request.speculation.accept_top_k = k;
      std::vector<Token> text = kPrompt;
      std::ptrdiff_t worst_rank = 0;
      for (const Token token : fixture.run(request).tokens) {
        std::vector<float> logits = scripted_logits({}, text);
        logits[text.back()] -= NoRepeatProcessor::kPenalty;
        const auto is_better = [&](float logit) { return logit > logits[token]; };
        worst_rank = std::max(worst_rank, std::ranges::count_if(logits, is_better));
        text.push_back(token);
      }
      REQUIRE(worst_rank == k - 1);
    }
  }
}

// A seed must mean the same reply in every release. The value was worked out apart, in Python.
TEST_CASE("the noise is fixed") {
  REQUIRE(std::abs(gumbel_noise(7, 11, 13) - 2.597151781609764) < 1e-12);
}

} // namespace
} // namespace ssd::test
