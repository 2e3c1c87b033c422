#include "check.h"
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

TEST(ssd_hides_the_drafting_and_more_branches_hit_more) {
  const Fixture::Run few = reply({.mode = Mode::Ssd, .branches = 1});
  const Fixture::Run many = reply({.mode = Mode::Ssd});
  CHECK(hit_rate(many) > 0.75 && hit_rate(few) < hit_rate(many) - 0.2);
  CHECK(many.seconds() * 1.15 < reply({.mode = Mode::Sd}).seconds());
}

TEST(the_target_waits_only_after_a_miss_and_only_for_a_fallback_that_drafts) {
  const auto with = [](Fallback fallback) {
    return reply({.mode = Mode::Ssd, .branches = 2, .fallback = fallback});
  };
  const Fixture::Run drafted = with(Fallback::Draft);
  CHECK(drafted.summary.cache_misses > 10);
  CHECK(std::abs(waits_of_the_target(drafted) - drafted.summary.cache_misses) <= 1);
  CHECK(waits_of_the_target(with(Fallback::Lookup)) == 0);

  const Fixture::Run bare = with(Fallback::None);
  CHECK(waits_of_the_target(bare) == 0);
  CHECK(std::ranges::count(bare.passes(Pass::Kind::Verifying), 1, &Pass::tokens) >
        bare.summary.cache_misses);
}

TEST(fallback_auto_waits_for_a_quick_draft_and_not_for_a_slow_one) {
  const auto waits_per_miss = [](double draft_ms) {
    Script draft = kDraft;
    draft.pass_ms = draft_ms;
    const Fixture::Run run = reply({.mode = Mode::Ssd, .branches = 1}, kTarget, draft);
    return waits_of_the_target(run) / static_cast<double>(run.summary.cache_misses);
  };
  CHECK(waits_per_miss(1) > 0.8 && waits_per_miss(15) < 0.6);
}

// As on a device that cannot be interrupted.
TEST(a_hit_does_not_wait_for_the_drafts_pass) {
  Fixture fixture(kTarget, kDraft);
  fixture.draft.interruptible = false;
  const Fixture::Run run = fixture.run(request_for(kPrompt, 300, Mode::Ssd));
  CHECK(!run.passes(Pass::Kind::Abandoned).empty());
  CHECK(run.summary.cache_hits > 50 && waits_of_the_target(run) <= run.summary.cache_misses);
}

TEST(a_step_that_still_serves_outlives_its_round) {
  const Fixture::Run run = reply({.mode = Mode::Ssd});
  int survivors = 0;
  for (const Pass& step : run.passes(Pass::Kind::Branching)) {
    for (const Pass& round : run.passes(Pass::Kind::Verifying)) {
      survivors += step.begin < round.end && round.end < step.end ? 1 : 0;
    }
  }
  CHECK(survivors > 5);
}

TEST(a_tree_widens_only_where_that_pays) {
  const auto gain_from_trees = [](const Script& target) {
    return reply({.mode = Mode::Sd, .tree_width = 1}, target).seconds() /
           reply({.mode = Mode::Sd}, target).seconds();
  };
  CHECK(gain_from_trees({.pass_ms = 20, .token_ms = 0}) > 1.12);
  CHECK(std::abs(gain_from_trees({.pass_ms = 20, .token_ms = 10}) - 1) < 0.02);
}

TEST(the_lookup_speculates_with_no_draft_and_spares_one_its_steps) {
  Script copying = kTarget;
  copying.period = 20;
  const double plain = reply({.mode = Mode::Ar}, copying).seconds();
  const Fixture::Run alone = reply({.mode = Mode::Auto}, copying, std::nullopt);
  CHECK(alone.summary.mode == Mode::Sd && alone.seconds() * 3 < plain);
  CHECK(reply({.lookup = false}, copying, std::nullopt).summary.drafted_tokens == 0);
  CHECK(reply({.fallback = Fallback::None}, copying, std::nullopt).summary.drafted_tokens == 0);

  Script draft = kDraft;
  draft.period = 20;
  const auto steps = [&](bool lookup) {
    const Fixture::Run run = reply({.mode = Mode::Sd, .lookup = lookup}, copying, draft);
    return run.passes(Pass::Kind::Drafting).size();
  };
  CHECK(steps(true) * 4 < steps(false));
}

} // namespace
} // namespace ssd::test
