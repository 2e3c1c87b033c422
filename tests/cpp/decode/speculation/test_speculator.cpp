#include <doctest/doctest.h>

#include "decode/fixture.h"

namespace ssd::test {
namespace {

constexpr Script kTarget{.pass_ms = 20, .token_ms = 3};
constexpr Script kDraft{.parameters = 0.1, .disagreement = 0.7, .pass_ms = 3, .token_ms = 0.3};

Fixture::Run reply(const SpeculationOptions& options, const Script& target = kTarget,
                   const std::optional<Script>& draft = kDraft) {
  Request request = request_for(kPrompt, 300, options.mode);
  request.speculation = options;
  return Fixture(target, draft).run(request);
}

double hit_rate(const Fixture::Run& run) {
  return static_cast<double>(run.summary.cache_hits) / static_cast<double>(run.summary.rounds - 1);
}

int waits_of_the_target(const Fixture::Run& run) {
  const std::vector<Pass> passes = run.passes(Pass::Kind::Verifying);
  int waits = 0;
  for (std::size_t i = 1; i < passes.size(); ++i) {
    waits += passes[i].begin > passes[i - 1].end ? 1 : 0;
  }
  return waits;
}

TEST_CASE("ssd hides the drafting and more branches hit more") {
  const Fixture::Run few = reply({.mode = Mode::Ssd, .branches = 1});
  const Fixture::Run many = reply({.mode = Mode::Ssd});
  REQUIRE(hit_rate(many) > 0.75);
  REQUIRE(hit_rate(few) < hit_rate(many) - 0.2);
  REQUIRE(many.seconds() * 1.15 < reply({.mode = Mode::Sd}).seconds());
}

TEST_CASE("the target waits only after a miss and only for a fallback that drafts") {
  const auto with = [](Fallback fallback) {
    return reply({.mode = Mode::Ssd, .branches = 2, .fallback = fallback});
  };
  const Fixture::Run drafted = with(Fallback::Draft);
  REQUIRE(drafted.summary.cache_misses > 10);
  REQUIRE(std::abs(waits_of_the_target(drafted) - drafted.summary.cache_misses) <= 1);
  REQUIRE(waits_of_the_target(with(Fallback::Lookup)) == 0);

  const Fixture::Run bare = with(Fallback::None);
  REQUIRE(waits_of_the_target(bare) == 0);
  REQUIRE(std::ranges::count(bare.passes(Pass::Kind::Verifying), 1, &Pass::tokens) >
          bare.summary.cache_misses);
}

TEST_CASE("fallback auto waits for a quick draft and not for a slow one") {
  const auto waits_per_miss = [](double draft_ms) {
    Script draft = kDraft;
    draft.pass_ms = draft_ms;
    const Fixture::Run run = reply({.mode = Mode::Ssd, .branches = 1}, kTarget, draft);
    return waits_of_the_target(run) / static_cast<double>(run.summary.cache_misses);
  };
  REQUIRE(waits_per_miss(1) > 0.8);
  REQUIRE(waits_per_miss(15) < 0.6);
}

// As on a device that cannot be interrupted.
TEST_CASE("a hit does not wait for the draft's pass") {
  Fixture fixture(kTarget, kDraft);
  fixture.draft.interruptible = false;
  const Fixture::Run run = fixture.run(request_for(kPrompt, 300, Mode::Ssd));
  REQUIRE(!run.passes(Pass::Kind::Abandoned).empty());
  REQUIRE(run.summary.cache_hits > 50);
  REQUIRE(waits_of_the_target(run) <= run.summary.cache_misses);
}

TEST_CASE("a step that still serves outlives its round") {
  const Fixture::Run run = reply({.mode = Mode::Ssd});
  int survivors = 0;
  for (const Pass& step : run.passes(Pass::Kind::Branching)) {
    for (const Pass& round : run.passes(Pass::Kind::Verifying)) {
      survivors += step.begin < round.end && round.end < step.end ? 1 : 0;
    }
  }
  REQUIRE(survivors > 5);
}

TEST_CASE("a tree widens only where that pays") {
  const auto gain_from_trees = [](const Script& target) {
    return reply({.mode = Mode::Sd, .tree_width = 1}, target).seconds() /
           reply({.mode = Mode::Sd}, target).seconds();
  };
  REQUIRE(gain_from_trees({.pass_ms = 20, .token_ms = 0}) > 1.12);
  REQUIRE(std::abs(gain_from_trees({.pass_ms = 20, .token_ms = 10}) - 1) < 0.02);
}

TEST_CASE("the lookup speculates with no draft and spares one its steps") {
  Script copying = kTarget;
  copying.period = 20;
  const double plain = reply({.mode = Mode::Ar}, copying).seconds();
  const Fixture::Run alone = reply({.mode = Mode::Auto}, copying, std::nullopt);
  REQUIRE(alone.summary.mode == Mode::Sd);
  REQUIRE(alone.seconds() * 3 < plain);
  REQUIRE(reply({.lookup = false}, copying, std::nullopt).summary.drafted_tokens == 0);
  REQUIRE(reply({.fallback = Fallback::None}, copying, std::nullopt).summary.drafted_tokens == 0);

  Script draft = kDraft;
  draft.period = 20;
  const auto steps = [&](bool lookup) {
    const Fixture::Run run = reply({.mode = Mode::Sd, .lookup = lookup}, copying, draft);
    return run.passes(Pass::Kind::Drafting).size();
  };
  REQUIRE(steps(true) * 4 < steps(false));
}

} // namespace
} // namespace ssd::test
