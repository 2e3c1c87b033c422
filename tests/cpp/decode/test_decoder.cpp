#include <doctest/doctest.h>

#include "decode/fixture.h"

namespace ssd::test {
namespace {

void check_modes_agree(Time time, unsigned seeds) {
  Summary total;
  int interrupted = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    const bool has_head = seed % 4 == 1;
    const Script target{.period = below(3) == 0 ? 9 : 0,
                        .token_ms = 1.0 * below(3),
                        .most_delay_us = 1 + below(800),
                        .delay_seed = seed,
                        .gives_states = has_head};
    Fixture fixture(target,
                    {.parameters = 0.1,
                     .disagreement = 0.3 * below(6),
                     .pass_ms = 0.2 + below(4),
                     .token_ms = 0.1 * below(3),
                     .most_delay_us = 1 + below(300),
                     .delay_seed = ~seed,
                     .recurrent = seed % 4 == 3,
                     .head = has_head ? Head::FromFirstToken : Head::None},
                    time);
    std::vector<Token> prompt = kPrompt;
    for (const Mode mode : {Mode::Ssd, Mode::Sd, Mode::Ar, Mode::Auto, Mode::Ssd}) {
      const double temperature = below(2) * 0.8;
      Request request = request_for(prompt, 50, mode);
      request.speculation = random_options(mode, random);
      request.threads.draft_reads_early = below(2) == 0;
      const auto [tokens, text, summary] = fixture.run(request, temperature, seed);

      REQUIRE(tokens == expected_reply(target, prompt, 50, temperature, seed));
      REQUIRE(summary.finish == Finish::Length);
      REQUIRE(summary.draft_failure.empty());
      REQUIRE(1 + summary.rounds + summary.accepted_tokens == 50);
      REQUIRE(summary.target_evaluations == summary.rounds + summary.drafted_tokens);
      REQUIRE(summary.drafted_tokens <= summary.rounds * request.speculation.lookahead);
      REQUIRE((mode != Mode::Ar || summary.drafted_tokens == 0));
      REQUIRE((mode != Mode::Sd || summary.drafted_tokens > 0));
      REQUIRE((mode == Mode::Auto || summary.cache_hits + summary.cache_misses ==
                                         (mode == Mode::Ssd ? summary.rounds - 1 : 0)));
      total.cache_hits += summary.cache_hits;
      total.cache_misses += summary.cache_misses;

      prompt = joined(prompt, tokens);
      REQUIRE(fixture.target.holds_only_a_start_of(prompt));
      REQUIRE((mode == Mode::Ar || has_head || fixture.draft.holds_only_a_start_of(prompt)));
      prompt.resize(1 + random() % prompt.size());
      prompt.push_back(7);
    }
    interrupted += fixture.draft.interrupted_passes;
  }
  REQUIRE(total.cache_hits > 0);
  REQUIRE(total.cache_misses > 0);
  REQUIRE(interrupted > 0);
}

TEST_CASE("every mode and option gives the same tokens") {
  check_modes_agree(Time::Scripted, 150 / kThinning);
}

TEST_CASE("they do when real threads race") { check_modes_agree(Time::Real, 40); }

TEST_CASE("a perfect draft is always accepted") {
  for (const double temperature : {0.0, 1.5}) {
    Fixture fixture({}, kQuickDraft);
    Request request = request_for(kPrompt, 80, Mode::Sd);
    request.speculation.tree_width = 1;
    request.speculation.lookup = false;
    const Summary summary = fixture.run(request, temperature, 9).summary;
    REQUIRE(summary.drafted_tokens > 0);
    REQUIRE(summary.accepted_tokens == summary.drafted_tokens);
  }
}

TEST_CASE("nothing past the end is emitted or kept") {
  const std::vector<Token> whole = expected_reply({}, kPrompt, 30, 0, 0);
  for (const Mode mode : kModes) {
    for (int cut = 0; cut + 2 < std::ssize(whole); ++cut) {
      Fixture fixture({}, kQuickDraft);
      const auto expect = [&](const Request& request, std::ptrdiff_t count, Finish finish) {
        const Fixture::Run run = fixture.run(request);
        REQUIRE(std::ranges::equal(run.tokens, Tokens(whole).first(count)));
        REQUIRE(run.summary.finish == finish);
        REQUIRE(run.summary.accepted_tokens <= count);
        for (const ScriptedModel* model : {&fixture.target, &fixture.draft}) {
          REQUIRE(model->holds_only_a_start_of(joined(kPrompt, run.tokens)));
        }
        return run.text;
      };
      const std::string text = expect(request_for(kPrompt, cut + 2, mode), cut + 2, Finish::Length);

      Request request = request_for(kPrompt, 30, mode);
      request.stop = {text.substr(cut)};
      const std::size_t match = text.find(request.stop.front());
      REQUIRE(expect(request, static_cast<int>(match) + 2, Finish::Stop) == text.substr(0, match));

      fixture.letters.end_of_turn = whole[cut];
      expect(request_for(kPrompt, 30, mode), std::ranges::find(whole, whole[cut]) - whole.begin(),
             Finish::Stop);
    }
  }
}

TEST_CASE("the reply fills the context and no more") {
  const Script script{.context = 256};
  for (const Mode mode : kModes) {
    Fixture fixture(script, script);
    for (const int length : {250, 254, 255}) {
      const std::vector<Token> prompt(length, 2);
      const Fixture::Run run = fixture.run(request_for(prompt, 1000, mode));
      REQUIRE(run.tokens == expected_reply(script, prompt, 256 - length, 0, 0));
      REQUIRE(run.summary.finish == Finish::Length);
    }
    REQUIRE_THROWS_AS(fixture.run(request_for(std::vector<Token>(256, 2), 1, mode)),
                      std::invalid_argument);
  }
}

TEST_CASE("the reply outgrows the draft") {
  for (const Mode mode : kModes) {
    for (const int context : {3, 20}) {
      Fixture fixture({}, {.context = context, .parameters = 0.1, .pass_ms = 1, .token_ms = 0});
      const Fixture::Run run = fixture.run(request_for(kPrompt, 60, mode));
      REQUIRE(run.tokens == expected_reply({}, kPrompt, 60, 0, 0));
      REQUIRE(run.summary.draft_failure.empty());
    }
  }
}

TEST_CASE("a draft goes on beyond its own context") {
  constexpr int kTokens = 1500;
  const Script target{.context = 4000};
  for (const Mode mode : {Mode::Sd, Mode::Ssd}) {
    Fixture fixture(target, {.context = 256, .parameters = 0.1, .pass_ms = 1, .token_ms = 0});
    Request request = request_for(kPrompt, kTokens, mode);
    request.speculation.lookup = false;
    const Fixture::Run run = fixture.run(request);
    REQUIRE(run.tokens == expected_reply(target, kPrompt, kTokens, 0, 0));
    REQUIRE(run.summary.draft_failure.empty());
    const std::vector<Pass> rounds = run.passes(Pass::Kind::Verifying);
    REQUIRE(std::ranges::any_of(run.summary.timeline, [&](const Pass& pass) {
      return pass.kind != Pass::Kind::Verifying && pass.begin > rounds[rounds.size() - 20].begin;
    }));
  }
}

TEST_CASE("a request for no token has both models read the prompt") {
  Fixture fixture({}, kQuickDraft);
  const std::vector<Token> prompt(100, 2);
  const Fixture::Run read = fixture.run(request_for(prompt, 0, Mode::Sd));
  REQUIRE(read.tokens.empty());
  REQUIRE(fixture.draft.inputs == length_of(prompt));
  const Fixture::Run run = fixture.run(request_for(prompt, 5, Mode::Sd));
  REQUIRE(run.summary.cached_prompt_tokens == length_of(prompt) - 1);
  REQUIRE(run.tokens == expected_reply({}, prompt, 5, 0, 0));
}

TEST_CASE("vocabularies may be padded either way") {
  for (const Mode mode : kModes) {
    for (const int size : {16, 26}) {
      Fixture fixture({}, {.vocabulary = size, .parameters = 0.1, .pass_ms = 1, .token_ms = 0});
      const std::vector<Token> prompt{23, 22};
      REQUIRE(fixture.run(request_for(prompt, 60, mode)).tokens ==
              expected_reply({}, prompt, 60, 0, 0));
    }
  }
}

TEST_CASE("only the new part of a prompt is read") {
  Fixture fixture({}, kQuickDraft);
  const Fixture::Run first = fixture.run(request_for(kPrompt, 10, Mode::Sd));
  REQUIRE(first.summary.cached_prompt_tokens == 0);

  const Request next = request_for(joined(joined(kPrompt, first.tokens), kPrompt), 1, Mode::Sd);
  const int before = fixture.target.inputs;
  REQUIRE(fixture.run(next).summary.cached_prompt_tokens ==
          14); // the last token was never evaluated
  REQUIRE(fixture.target.inputs - before == 6);
  REQUIRE(fixture.run(next).summary.cached_prompt_tokens == 19);

  fixture.decoder.reset();
  REQUIRE(fixture.target.used_cells() == 0);
  REQUIRE(fixture.draft.used_cells() == 0);
  REQUIRE(fixture.run(next).summary.cached_prompt_tokens == 0);
}

TEST_CASE("the target finishes alone when the draft fails") {
  for (const Mode mode : {Mode::Sd, Mode::Ssd, Mode::Auto}) {
    for (int failing = 0; failing < 6; ++failing) {
      Fixture fixture({}, kQuickDraft);
      fixture.draft.before_pass = [&](int pass) {
        if (pass == failing) {
          throw std::runtime_error("planted");
        }
      };
      const Request request = request_for(kPrompt, 60, mode);
      const Fixture::Run run = fixture.run(request);
      REQUIRE(run.tokens == expected_reply({}, kPrompt, 60, 0, 0));
      REQUIRE(run.summary.draft_failure == "planted");

      fixture.draft.before_pass = nullptr;
      const Fixture::Run again = fixture.run(request);
      REQUIRE(again.tokens == run.tokens);
      REQUIRE(again.summary.accepted_tokens > 0);
    }
  }
}

TEST_CASE("the target takes the cores of a draft that drops out") {
  for (const bool fails : {false, true}) {
    Fixture fixture({}, {.context = fails ? 400 : 30, .parameters = 0.1, .pass_ms = 1});
    fixture.draft.before_pass = [&](int pass) {
      if (fails && pass == 9) {
        throw std::runtime_error("planted");
      }
    };
    std::vector<int> threads;
    fixture.target.before_pass = [&](int /*pass*/) { threads.push_back(fixture.target.threads); };
    Request request = request_for(kPrompt, 100, Mode::Ssd);
    request.threads = {.layouts = {{3, 1, true}}, .target_alone = 4};
    REQUIRE(fixture.run(request).tokens == expected_reply({}, kPrompt, 100, 0, 0));
    REQUIRE(threads.at(1) == 3);
    REQUIRE(threads.back() == 4);
  }
}

TEST_CASE("the decoder recovers from a cancelled or failed pass") {
  const std::vector<Token> prompt(250, 4); // three batches
  const std::vector<Token> whole = expected_reply({}, prompt, 80, 0, 0);
  for (const Mode mode : kModes) {
    for (int last = 0; last < 8; ++last) {
      const Request request = request_for(prompt, 80, mode);
      Fixture fixture({.most_delay_us = 300}, {.disagreement = 1, .most_delay_us = 100},
                      Time::Real);
      fixture.target.before_pass = [&](int pass) { fixture.cancelled = pass == last; };
      const Fixture::Run run = fixture.run(request);
      REQUIRE(run.summary.finish == Finish::Cancelled);
      REQUIRE(fixture.target.passes == last + 1);
      REQUIRE(common_prefix(run.tokens, whole) == std::ssize(run.tokens));

      fixture.cancelled = false;
      fixture.target.before_pass = [&](int pass) {
        if (pass > 2 * last) {
          throw std::runtime_error("planted");
        }
      };
      REQUIRE_THROWS_AS(fixture.run(request), std::runtime_error);
      fixture.target.before_pass = nullptr;
      REQUIRE(fixture.run(request).tokens == whole);
    }
  }
}

} // namespace
} // namespace ssd::test
