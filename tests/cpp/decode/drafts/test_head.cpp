// A scripted state is the whole text. So a head that is given the right one knows what the target
// will say, and a head that is given another does not.
#include <doctest/doctest.h>

#include "decode/drafts/target_states.h"
#include "decode/fixture.h"

namespace ssd::test {
namespace {

constexpr Script kHeadsTarget{.context = 2000, .gives_states = true};
constexpr Script kHead{.context = 2000,
                       .parameters = 0.05,
                       .pass_ms = 0.5,
                       .token_ms = 0.02,
                       .head = Head::FromSecondToken};

Request chain_request(std::vector<Token> prompt, int count, Mode mode) {
  Request request = request_for(std::move(prompt), count, mode);
  request.speculation.lookahead = 4;
  request.speculation.tree_width = 1;
  request.speculation.lookup = false;
  request.threads.draft_reads_early = true;
  return request;
}

TEST_CASE("each token meets the state before it in every turn of a chat") {
  for (const Mode mode : {Mode::Sd, Mode::Ssd}) {
    Fixture fixture(kHeadsTarget, kHead);
    std::vector<Token> prompt(250, 3);
    for (const int dropped : {0, 0, 30, 200}) {
      prompt.resize(prompt.size() - dropped);
      prompt.push_back(7);
      const auto [tokens, text, summary] = fixture.run(chain_request(prompt, 60, mode), 0.8, 1);
      REQUIRE(tokens == expected_reply(kHeadsTarget, prompt, 60, 0.8, 1));
      REQUIRE(summary.accepted_tokens > 35);
      REQUIRE(summary.accepted_tokens == summary.drafted_tokens);
      prompt = joined(prompt, tokens);
    }
  }
}

TEST_CASE("a head gets ahead of the target on its own predictions") {
  Fixture fixture(kHeadsTarget, kHead);
  const Summary summary = fixture.run(chain_request(kPrompt, 200, Mode::Ssd)).summary;
  REQUIRE(summary.cache_hits > 30);
  REQUIRE(summary.cache_misses < 4);
  // A prediction is never built on more than the proposal, its outcome and the next proposal.
  REQUIRE(fixture.draft.longest_run_of_predictions > 4);
  REQUIRE(fixture.draft.longest_run_of_predictions <= 10);
}

TEST_CASE("a head reads only the end of a long prompt and outlasts its own context") {
  for (const int context : {2000, 100, 3}) {
    Script head = kHead;
    head.context = context;
    Fixture fixture(kHeadsTarget, head);
    const std::vector<Token> prompt(1500, 2);
    const auto [tokens, text, summary] = fixture.run(chain_request(prompt, 200, Mode::Sd));
    REQUIRE(tokens == expected_reply(kHeadsTarget, prompt, 200, 0, 0));
    REQUIRE(summary.draft_failure.empty());
    REQUIRE(summary.accepted_tokens > 100);
    REQUIRE((context < 2000 || fixture.draft.inputs < TargetStates::kCapacity + 500));
  }
}

TEST_CASE("a head goes on after a reply that it did not see") {
  Fixture fixture(kHeadsTarget, kHead);
  const std::vector<Token> prompt =
      joined(kPrompt, fixture.run(request_for(kPrompt, 50, Mode::Ar)).tokens);
  const Summary summary = fixture.run(chain_request(prompt, 50, Mode::Sd)).summary;
  REQUIRE(summary.cached_prompt_tokens > 50);
  REQUIRE(summary.accepted_tokens > 30);
}

TEST_CASE("a head with no states proposes nothing") {
  for (const Mode mode : kModes) {
    Fixture fixture({}, kHead);
    const std::vector<Token> prompt(90, 2);
    const auto [tokens, text, summary] = fixture.run(chain_request(prompt, 60, mode));
    REQUIRE(tokens == expected_reply({}, prompt, 60, 0, 0));
    REQUIRE(summary.drafted_tokens == 0);
  }
}

} // namespace
} // namespace ssd::test
