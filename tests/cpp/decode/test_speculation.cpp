#include <cmath>
#include <semaphore>

#include "check.h"
#include "decode/async_speculator.h"
#include "decode/scripted.h"

namespace ssd::test {
namespace {

const Interrupt kNever = [] { return false; };
const Prices kFree{};

struct Bench {
  explicit Bench(int branches) {
    drafter.begin_reply(text, sampler,
                        {.lookahead = 3, .branches = branches, .end = 300, .threads = 1});
  }

  [[nodiscard]] std::vector<Token> after(const Proposal& sent, Outcome outcome) const {
    std::vector<Token> next = text;
    append_picks(next, std::span(sent.guesses).first(outcome.accepted));
    next.push_back(outcome.next);
    return next;
  }

  std::vector<Token> text{3, 1, 4};
  Letters letters;
  ScriptedModel model{{}};
  Sampler sampler = scripted_sampler(0.8, 5);
  Drafter drafter{model, letters, 24};
};

Guess with_chance(double chance) { return {.options = {{0, chance}}, .confidence = chance}; }

TEST(branches_hold_what_the_draft_would_say_after_their_outcomes) {
  Bench bench(7);
  const Proposal sent = bench.drafter.propose(kFree, kNever);
  bench.drafter.fan_out(sent, kNever);
  const int passes = bench.model.passes;
  const int inputs = bench.model.inputs;
  while (bench.drafter.grow(kFree, kNever)) {
  }
  CHECK(bench.model.inputs - inputs > 2 * (bench.model.passes - passes)); // in batches

  const SpeculationCache cache = bench.drafter.cache(kFree);
  CHECK(cache.size() >= 4 && cache.size() <= 7 && cache.front().proposal.length == 3);
  for (const auto& [outcome, proposal] : cache) {
    CHECK(outcome.accepted == sent.length ||
          outcome.next != sent.guesses[outcome.accepted].token());
    std::vector<Token> picks;
    append_picks(picks, proposal.guesses);
    CHECK(picks ==
          expected_reply({}, bench.after(sent, outcome), static_cast<int>(picks.size()), 0.8, 5));
  }
}

TEST(the_draft_looks_far_back_only_for_its_prompt_and_for_a_quotation) {
  Bench bench(1);
  bench.text.resize(280, 7);
  bench.drafter.begin_reply(bench.text, bench.sampler,
                            {.lookahead = 3, .branches = 1, .end = 300, .threads = 1});
  const auto window_after = [&](Token token) {
    bench.text.push_back(token);
    bench.drafter.advance(bench.text);
    return bench.model.window;
  };
  CHECK(window_after(9) == 0); // the first proposal may be what reads the prompt
  CHECK(window_after(3) > 0);
  CHECK(window_after(1) > 0);
  CHECK(window_after(4) == 0);
  CHECK(window_after(9) > 0);
}

TEST(the_winning_branch_keeps_its_cells) {
  for (int winner = 0; winner < 4; ++winner) {
    Bench bench(5);
    const Proposal sent = bench.drafter.propose(kFree, kNever);
    bench.drafter.fan_out(sent, kNever);
    while (bench.drafter.grow(kFree, kNever)) {
    }
    const auto [outcome, proposal] = bench.drafter.cache(kFree).at(winner);
    std::vector<Token> text = bench.after(sent, outcome);

    const int inputs = bench.model.inputs;
    bench.drafter.advance(text);
    bench.drafter.fan_out(proposal, kNever);
    append_picks(text, std::span(proposal.guesses).first(proposal.length));
    const bool lacked_last_guess = std::ssize(proposal.guesses) == proposal.length;
    CHECK(bench.model.inputs - inputs == (lacked_last_guess ? 1 : 0));
    CHECK(bench.model.text(kTrunk) == text && bench.model.used_cells() == std::ssize(text));
  }
}

// The draft is held inside a pass, as a device that cannot be interrupted would be.
TEST(a_half_grown_branch_is_a_hit_and_the_target_does_not_wait) {
  Bench rehearsal(4);
  const Proposal sent = rehearsal.drafter.propose(kFree, kNever);
  rehearsal.drafter.fan_out(sent, kNever);
  rehearsal.drafter.grow(kFree, kNever);
  const auto [outcome, prepared] = rehearsal.drafter.cache(kFree).front();

  Bench bench(4);
  std::binary_semaphore held(0);
  std::binary_semaphore released(0);
  bench.model.before_pass = [&](int pass) {
    if (pass == rehearsal.model.passes) {
      held.release();
      released.acquire();
    }
  };
  AsyncSpeculator speculator(bench.drafter, kNever);
  speculator.speculate(bench.text, kFree);
  held.acquire();
  const std::vector<Token> proposal = speculator.speculate(bench.after(sent, outcome), kFree);
  released.release();

  const SpeculationReport report = speculator.finish();
  CHECK(proposal == std::vector{prepared.guesses.front().token()});
  CHECK(report.cache_hits == 1 && report.cache_misses == 0 && bench.model.interrupted_passes >= 1);
}

TEST(a_miss_is_drafted_just_in_time) {
  Bench bench(1);
  AsyncSpeculator speculator(bench.drafter, kNever);
  speculator.speculate(bench.text, kFree);
  const std::vector<float> logits = scripted_logits({}, bench.text);
  bench.text.push_back(scripted_sampler(0.8, 5).rank(logits, bench.text, 24).back().token);

  const std::vector<Token> proposal = speculator.speculate(bench.text, kFree);
  CHECK(proposal == expected_reply({}, bench.text, 3, 0.8, 5));
  CHECK(speculator.finish().cache_misses == 1);
}

TEST(a_proposal_stops_where_it_no_longer_pays) {
  CostModel costs; // 10 tokens a second, and each token verified costs 0.3 of one
  for (int round = 0; round < 200; ++round) {
    const int length = 1 + round % 6;
    costs.observe(length, 0.1 + 0.03 * length, 3, 0.3);
  }
  CHECK(std::abs(costs.prices().verifying - 0.3) < 0.01);
  costs.observe(4, 60, 3, 60.08); // a stall
  const Prices prices = costs.prices();
  CHECK(prices.best_length(std::vector(6, with_chance(0.99))) == 6);
  CHECK(prices.best_length(std::vector(6, with_chance(0.7))) == 3); // 0.7^4 < 0.3 < 0.7^3
  CHECK(prices.best_length(std::vector(6, with_chance(0.1))) == 1);
  CHECK(prices.worth_extending(std::vector(2, with_chance(0.7)), 0.001));
  CHECK(!prices.worth_extending(std::vector(2, with_chance(0.7)), 0.05));
}

TEST(calibration_learns_that_a_confident_draft_is_wrong) {
  const std::vector<Candidate> ranked{{4, 9.0}, {5, 3.0}, {6, 2.0}};
  Calibration calibration;
  CHECK(calibration.guess(ranked).chance() > 0.9);
  for (int i = 0; i < 100; ++i) {
    calibration.observe(calibration.guess(ranked), i % 4 == 0);
  }
  const Guess guess = calibration.guess(ranked);
  CHECK(guess.chance() > 0.2 && guess.chance() < 0.4);
  CHECK(guess.options[1].chance > guess.options[2].chance);
}

} // namespace
} // namespace ssd::test
