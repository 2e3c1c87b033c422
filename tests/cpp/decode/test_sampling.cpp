#include <cmath>

#include "check.h"
#include "decode/scripted.h"

namespace ssd::test {
namespace {

constexpr Script kTarget{.vocabulary = 4};
constexpr int kLength = 3;
constexpr int kReplies = 4 * 4 * 4;
constexpr int kDraws = 6000;

// Every reply's probability, from the softmax itself.
std::vector<double> exact_distribution(double temperature) {
  std::vector<double> probabilities(kReplies, 1);
  for (int reply = 0; reply < kReplies; ++reply) {
    std::vector<Token> text{1};
    for (int shift = 2 * (kLength - 1); shift >= 0; shift -= 2) {
      const std::vector<float> logits = scripted_logits(kTarget, text);
      const auto weight = [&](Token token) {
        const double penalty = token == text.back() ? NoRepeatFilter::kPenalty : 0;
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
  for (int reply = 0; reply < kReplies; ++reply) {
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

TEST(every_mode_draws_from_the_targets_distribution) {
  for (const Mode mode : kModes) {
    Rig rig(kTarget, {.vocabulary = 4, .disagreement = 2});
    std::vector<int> counts(kReplies);
    for (int seed = 0; seed < kDraws; ++seed) {
      const std::vector<Token> reply = rig.run(request_for({1}, kLength, mode), 2.0, seed).tokens;
      ++counts.at(16 * reply.at(0) + 4 * reply.at(1) + reply.at(2));
    }
    CHECK(misfit(counts, exact_distribution(2.0)) < 3.5);
    CHECK(misfit(counts, exact_distribution(1.75)) > 3.5); // it would notice a small bias
  }
}

// A seed must mean the same reply in every release. The value was worked out apart, in Python.
TEST(the_noise_is_fixed) { CHECK(std::abs(gumbel_noise(7, 11, 13) - 2.597151781609764) < 1e-12); }

} // namespace
} // namespace ssd::test
