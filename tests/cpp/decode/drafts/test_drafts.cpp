#include <cmath>

#include "check.h"
#include "decode/scripted.h"
#include "decode/speculation/fan_out.h"

namespace ssd::test {
namespace {

Guess guess_of(const std::vector<Candidate>& ranked, double confidence) {
  return {.ranked = ranked, .confidence = confidence, .drawn_from = {}};
}

TEST(the_lookup_follows_the_longest_match_and_then_the_latest) {
  const auto finds = [](const Path& text, const Path& path, Token next, int length) {
    const std::optional<Match> match = Lookup().find(text, path);
    return match && match->next == next && match->length == length;
  };
  CHECK(finds({1, 2, 3, 9, 2, 4, 1, 2}, {}, 3, 2));
  CHECK(finds({1, 2, 3, 9, 2, 4, 7, 2}, {}, 4, 1));
  CHECK(finds({1, 2, 3, 9, 2, 4, 1}, {2, 3}, 9, 3));
  CHECK(finds(Path(5000, 7), {}, 7, 32));
  CHECK(!Lookup().find(Path{1, 2, 3}, {}) && !Lookup().find(Path{1}, {}));
}

TEST(the_lookup_sees_new_text_and_a_long_match_behind_many_short_ones) {
  Lookup lookup;
  Path text{1, 2, 3, 4, 5};
  CHECK(!lookup.find(text, Path{9}));
  for (int i = 0; i < 500; ++i) {
    text.insert(text.end(), {9, 4, 6});
  }
  const auto next_after = [&](const Path& path) {
    return lookup.find(text, path).value_or(Match()).next;
  };
  CHECK(next_after({9}) == 4 && next_after({3, 4}) == 5 && next_after({7, 4}) == 6);
}

TEST(calibration_learns_that_a_confident_draft_is_wrong) {
  const Evidence evidence{.guess = guess_of({{4, 9.0}, {5, 3.0}, {6, 2.0}}, 0.98), .match = {}};
  Calibration calibration;
  CHECK(calibration.options(evidence).front().probability > 0.85);
  for (int i = 0; i < 100; ++i) {
    calibration.observe(evidence, i % 4 == 0 ? 4 : 9);
  }
  const std::vector<TokenProbability> options = calibration.options(evidence);
  CHECK(options[0].token == 4 && options[0].probability > 0.2 && options[0].probability < 0.4);
  CHECK(options[1].token == 5 && options[1].probability < 0.01);
}

TEST(acceptance_and_the_exponent_are_estimated) {
  std::vector<Candidate> ranked(12);
  for (Token token = 0; token < length_of(ranked); ++token) {
    ranked[token] = {token, -1.0 * token};
  }
  for (const auto& [acceptance, exponent] : {std::pair(0.8, 0.4), std::pair(0.5, 1.2)}) {
    Calibration calibration;
    Agreement mean{};
    for (int i = 0; i < 4000; ++i) {
      const double uniform = std::exp(-std::exp(-gumbel_noise(1, i, 0)));
      const double rank = std::pow((1 - acceptance) / uniform, 1 / exponent);
      calibration.observe({guess_of(ranked, 0.5), {}}, static_cast<Token>(std::min(rank, 99.0)));
      mean.acceptance += calibration.agreement().acceptance / 4000;
      mean.exponent += calibration.agreement().exponent / 4000;
    }
    CHECK(std::abs(mean.acceptance - acceptance) < 0.03 &&
          std::abs(mean.exponent - exponent) < 0.1);
  }
}

// Along a chain of three tokens, of which the draft doubts the second.
std::vector<int> fan_outs(FanOut kind, int branches, const Agreement& agreement) {
  Calibration calibration;
  GuessTree tree(Path{1}, calibration, false);
  Path path;
  for (const double confidence : {0.99, 0.2, 0.99}) {
    tree.add(path, guess_of({{2, 0}, {3, -1}, {4, -1.2}, {5, -1.4}}, confidence), false);
    path.push_back(2);
  }
  const std::vector<RankedNode> chain =
      tree.likeliest(3, [](const RankedNode& /*parent*/, const RankedNode& child) {
        return child.node->token == 2;
      });
  fan_out(chain, kind, branches, agreement);
  std::vector<int> counts(chain.size());
  std::ranges::transform(chain, counts.begin(),
                         [](const RankedNode& at) { return at.node->fan_out; });
  return counts;
}

TEST(each_fan_out_deals_as_its_formula_says) {
  const double a = 0.6;
  const double r = 0.5;
  CHECK(fan_outs(FanOut::Uniform, 9, {a, r}) == std::vector{3, 2, 2, 2});
  CHECK(fan_outs(FanOut::Likelihood, 4, {a, r}) == std::vector{0, 3, 0, 1});

  const std::vector<int> geometric = fan_outs(FanOut::Geometric, 1000, {a, r});
  for (int k = 1; k <= 3; ++k) {
    const double last = k == 3 ? std::pow(1 - a, -1 / (1 + r)) : 1;
    CHECK(std::abs(geometric[k] - geometric[0] * std::pow(a, k / (1 + r)) * last) < 1.5);
  }
}

TEST(the_draft_looks_far_back_only_for_its_prompt_and_for_a_quotation) {
  ScriptedModel model({});
  Drafter drafter(model, 24);
  Sampler sampler = scripted_sampler(0, 0);
  const SpeculationOptions options;
  std::vector<Token> text{3, 1, 4};
  text.resize(280, 7);
  drafter.begin_reply(text, options, sampler);
  const auto window_after = [&](Token token) {
    text.push_back(token);
    drafter.guess(text, std::vector<Path>(1), kNever);
    return model.window;
  };
  CHECK(window_after(3) > 0);
  CHECK(window_after(1) > 0);
  CHECK(window_after(4) == 0);
  CHECK(window_after(9) > 0);
  drafter.read(text, kNever);
  CHECK(model.window == 0);
}

} // namespace
} // namespace ssd::test
