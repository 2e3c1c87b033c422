#include <doctest/doctest.h>

#include <cmath>

#include "decode/fixture.h"

namespace ssd::test {
namespace {

constexpr Script kTunedTarget{.vocabulary = 300, .context = 4000, .pass_ms = 60, .token_ms = 12};
constexpr Script kTunedDraft{.vocabulary = 300,
                             .context = 4000,
                             .parameters = 0.08,
                             .disagreement = 0.5,
                             .pass_ms = 7,
                             .token_ms = 1};
constexpr double kUseless = 100;

Request on_cores(int cores, int max_tokens, Mode mode) {
  Request request = request_for(kPrompt, max_tokens, mode);
  request.speculation.lookup = false;
  const Layout in_turns{cores, cores, false};
  const Layout side_by_side{cores - 1, 1, true};
  request.threads.layouts = {mode == Mode::Ssd ? side_by_side : in_turns};
  if (mode == Mode::Auto) {
    request.threads.layouts = {in_turns, side_by_side, {cores / 2, cores / 2, false}};
  }
  return request;
}

TEST_CASE("a cost curve learns its shape through noise stalls and drift") {
  const auto truth = [](int tokens) { return std::max(0.033, 0.012 + 0.011 * tokens); };
  CostCurve curve;
  const auto observe = [&](int passes, double pace) {
    for (int pass = 0; pass < passes; ++pass) {
      const int tokens = 1 + pass % 8;
      curve.observe(tokens, pace * truth(tokens) * std::exp(0.03 * gumbel_noise(1, pass, 0)));
    }
  };
  const auto is_near = [&](double pace, double tolerance) {
    return std::ranges::all_of(std::array{1, 2, 4, 8}, [&](int tokens) {
      return std::abs(curve.seconds(tokens) / (pace * truth(tokens)) - 1) < tolerance;
    });
  };
  observe(40, 1);
  REQUIRE(is_near(1, 0.1));
  curve.observe(4, 60);
  REQUIRE(is_near(1, 0.2));
  observe(3, 10);
  REQUIRE(is_near(10, 0.2));
}

TEST_CASE("auto is as fast as the best mode and names it") {
  for (const auto& [cores, best] : {std::pair(2, Mode::Sd), std::pair(8, Mode::Ssd)}) {
    const auto reply = [&](Mode mode) {
      Fixture fixture(kTunedTarget, kTunedDraft);
      // As when memory is the limit.
      fixture.target.slowdown =
          fixture.draft.slowdown = [](int threads) { return 1.0 / std::min(threads, 2); };
      return fixture.run(on_cores(cores, 400, mode));
    };
    const Fixture::Run tuned = reply(Mode::Auto);
    REQUIRE(tuned.summary.mode == best);
    for (const Mode mode : {Mode::Ar, Mode::Sd, Mode::Ssd}) {
      REQUIRE(tuned.seconds() < 1.04 * reply(mode).seconds());
    }
  }
}

TEST_CASE("a mixture of experts is sent only the tokens that pay for their experts") {
  const Script dense{.vocabulary = 300, .pass_ms = 100, .token_ms = 4};
  Script mixture = dense;
  mixture.pass_ms = 40;
  mixture.expert_ms = 60;
  mixture.experts_used = 1.0 / 16;
  const auto sent_in_a_round = [](const Fixture::Run& run) {
    return static_cast<double>(run.summary.drafted_tokens) /
           static_cast<double>(run.summary.rounds);
  };
  const Request request = on_cores(2, 100, Mode::Sd);
  const Fixture::Run tuned = Fixture(mixture, kTunedDraft).run(request);
  REQUIRE(sent_in_a_round(tuned) < 0.6 * sent_in_a_round(Fixture(dense, kTunedDraft).run(request)));
  REQUIRE(tuned.seconds() <
          Fixture(mixture, kTunedDraft).run(on_cores(2, 100, Mode::Ar)).seconds());

  // It expects that from the first pass on.
  REQUIRE(CostCurve::of_target(mixture.experts_used).seconds(4) >
          1.5 * CostCurve::of_target(1).seconds(4));
}

TEST_CASE("auto stops a useless or slow draft") {
  Script useless = kTunedDraft;
  useless.disagreement = kUseless;
  Script slow = kTunedDraft;
  slow.pass_ms = 70;
  const double plain = Fixture(kTunedTarget, kTunedDraft).run(on_cores(2, 400, Mode::Ar)).seconds();
  for (const Script& draft : {useless, slow}) {
    const Fixture::Run run = Fixture(kTunedTarget, draft).run(on_cores(2, 400, Mode::Auto));
    REQUIRE(run.summary.mode == Mode::Ar);
    REQUIRE(0.97 * run.seconds() < plain);
    REQUIRE(Fixture(kTunedTarget, draft).run(on_cores(2, 400, Mode::Sd)).seconds() > 1.1 * plain);
  }
}

TEST_CASE("auto starts again when the draft becomes useful") {
  Fixture fixture(kTunedTarget, kTunedDraft);
  fixture.draft.script.disagreement = kUseless;
  REQUIRE(fixture.run(on_cores(2, 200, Mode::Auto)).summary.mode == Mode::Ar);
  fixture.draft.script.disagreement = 0;
  // A review skips text, and these scripted logits depend on all of it unless they have a period.
  fixture.draft.script.period = fixture.target.script.period = 5;
  REQUIRE(fixture.run(on_cores(2, 400, Mode::Auto)).summary.mode == Mode::Sd);
}

TEST_CASE("auto gives up threads that another program has taken") {
  for (const int taken_from : {0, 150}) {
    Fixture fixture(kTunedTarget, kTunedDraft);
    fixture.target.slowdown = fixture.draft.slowdown = [&](int threads) {
      return threads > 1 && fixture.target.passes >= taken_from ? 10 : 1.0 / threads;
    };
    const std::vector<Pass> rounds =
        fixture.run(on_cores(2, 800, Mode::Auto)).passes(Pass::Kind::Verifying);
    const auto is_slow = [](const Pass& pass) { return pass.end - pass.begin > 0.5; };
    REQUIRE(length_of(rounds) > taken_from + 50);
    REQUIRE(std::ranges::count_if(rounds, is_slow) <= 8);
    REQUIRE(fixture.target.threads == 1);
  }
}

TEST_CASE("auto soon goes back to a layout that only met a slow spell") {
  Fixture fixture(kTunedTarget, kTunedDraft);
  int narrow_passes = 0;
  fixture.draft.slowdown = [](int threads) { return 1.0 / threads; };
  // The spell ends just as the tuner gives way to it.
  fixture.target.slowdown = [&](int threads) {
    const bool has_begun = fixture.target.passes >= 100;
    narrow_passes += threads == 1 && has_begun ? 1 : 0;
    return (has_begun && narrow_passes == 0 ? 3.0 : 1.0) / threads;
  };
  fixture.run(on_cores(2, 500, Mode::Auto));
  REQUIRE(fixture.target.passes > 160);
  REQUIRE(narrow_passes > 0);
  REQUIRE(narrow_passes < 12);
}

TEST_CASE("the draft reads a long prompt only for enough reply") {
  Fixture fixture(kTunedTarget, kTunedDraft);
  Request request = on_cores(2, 20, Mode::Auto);
  request.prompt.resize(500, 2);
  fixture.run(request);
  REQUIRE(fixture.draft.passes == 0);
  request.max_tokens = 300;
  REQUIRE(fixture.run(request).summary.mode == Mode::Sd);
}

TEST_CASE("a fast device is not kept waiting while a cpu reads the prompt") {
  const Script gpu{.context = 2000, .batch = 512, .pass_ms = 10, .token_ms = 0.05};
  const Script cpu{.context = 2000, .batch = 512, .parameters = 0.05, .pass_ms = 4, .token_ms = 3};
  const auto seconds = [&](Mode mode) {
    Fixture fixture(gpu, cpu);
    Request request = request_for(kPrompt, 200, mode);
    request.speculation.lookup = false;
    request.threads.draft_reads_early = true;
    std::ranges::reverse(request.threads.layouts);
    request.prompt.resize(1500, 2);
    double total = 0;
    for (const Token first : {1, 2, 3}) {
      request.prompt.front() = first;
      total += fixture.run(request).seconds();
    }
    return total;
  };
  REQUIRE(seconds(Mode::Auto) < 1.02 * seconds(Mode::Ar));
}

} // namespace
} // namespace ssd::test
