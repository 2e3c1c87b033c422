#include <doctest/doctest.h>

#include <cmath>
#include <map>

#include "decode/fixture.h"
#include "decode/sampling/likeliest.h"

namespace ssd::test {
namespace {

template <class Kind = InstantDrafter>
std::shared_ptr<Kind> start(Draft& draft, const Request& request) {
  const std::shared_ptr drafter = draft.start(request, [] { return scripted_sampler(0, 0); }, 0);
  return std::dynamic_pointer_cast<Kind>(drafter);
}

// The next token and the length of the match, or zeros.
std::pair<Token, long> match_of(InstantDrafter& lookup, const Path& text, const Path& path) {
  const std::optional<Guess> guess = lookup.guess(text, path);
  return guess ? std::pair(guess->token(), std::lround(std::exp(guess->signals[0])))
               : std::pair(0, 0L);
}

TEST_CASE("the lookup follows the longest match and then the latest") {
  const auto finds = [](const Path& text, const Path& path, Token next, long length) {
    return match_of(*start(*make_lookup(), {}), text, path) == std::pair(next, length);
  };
  REQUIRE(finds({1, 2, 3, 9, 2, 4, 1, 2}, {}, 3, 2));
  REQUIRE(finds({1, 2, 3, 9, 2, 4, 7, 2}, {}, 4, 1));
  REQUIRE(finds({1, 2, 3, 9, 2, 4, 1}, {2, 3}, 9, 3));
  REQUIRE(finds(Path(5000, 7), {}, 7, 32));
  REQUIRE(finds({1, 2, 3}, {}, 0, 0));
  REQUIRE(finds({1}, {}, 0, 0));
}

TEST_CASE("the lookup sees new text and a long match behind many short ones") {
  const std::shared_ptr lookup = start(*make_lookup(), {});
  Path text{7, 0, 1, 2, 3, 4, 5};
  const auto next_after = [&](const Path& path) { return match_of(*lookup, text, path).first; };
  REQUIRE(next_after({9}) == 0);
  for (int i = 0; i < 500; ++i) {
    text.insert(text.end(), {9, 4, 6});
  }
  REQUIRE(next_after({9}) == 4);
  REQUIRE(next_after({7, 0, 1, 2, 3, 4}) == 5);
  REQUIRE(next_after({8, 4}) == 6);
}

TEST_CASE("the draft model looks far back only for its prompt and for a quotation") {
  ScriptedModel model({.context = 1024});
  const std::unique_ptr<Draft> draft = make_draft_model(model, model.limits());
  std::vector<Token> text{3, 1, 4};
  text.resize(280, 7);
  const Request request = request_for(text, 9, Mode::Sd);
  const std::shared_ptr started = start<SteppedDrafter>(*draft, request);
  SteppedDrafter& drafter = *started;
  drafter.resume(text);
  const auto window_after = [&](Token token) {
    text.push_back(token);
    drafter.guess(text, std::vector<Path>(1), kNever);
    return model.window;
  };
  REQUIRE(window_after(3) > 0);
  REQUIRE(window_after(1) > 0);
  REQUIRE(window_after(4) == 0);
  REQUIRE(window_after(9) > 0);
  drafter.read(text, kNever);
  REQUIRE(model.window == 0);
}

TEST_CASE("the draft model reads only the end of a long prompt and keeps it for the next turn") {
  Fixture fixture({.context = 4000}, {.context = 700, .parameters = 0.1, .pass_ms = 1});
  std::vector<Token> prompt(3000, 2);
  for (const int most_read : {550, 100}) {
    fixture.draft.inputs = 0;
    const auto [tokens, text, summary] = fixture.run(request_for(prompt, 10, Mode::Sd));
    REQUIRE(summary.draft_evaluations > 0);
    REQUIRE(fixture.draft.inputs - summary.draft_evaluations < most_read);
    prompt = joined(joined(prompt, tokens), kPrompt);
  }
}

// Allows nothing after a text that is not the start of `only`.
class OnlyOneText final : public LogitsProcessor {
public:
  OnlyOneText(Tokens only, std::atomic<int>& dead_ends) : only_(only), dead_ends_(dead_ends) {}

  Result apply(Logits logits, Tokens history, int wanted) override {
    if (common_prefix(history, only_) < length_of(history)) {
      ++dead_ends_;
      throw DeadEnd("planted");
    }
    return usual_.apply(logits, history, wanted);
  }

private:
  Tokens only_;
  std::atomic<int>& dead_ends_;
  NoRepeatProcessor usual_;
};

TEST_CASE("a dead end in a guess ends only that branch") {
  const std::vector<Token> expected = expected_reply({}, kPrompt, 200, 0, 0);
  const std::vector<Token> whole = joined(kPrompt, expected);
  for (const Mode mode : {Mode::Sd, Mode::Ssd}) {
    Fixture fixture({}, {.parameters = 0.1, .disagreement = 0.7, .pass_ms = 1, .token_ms = 0.1});
    std::atomic<int> dead_ends = 0;
    Fixture::Run run;
    ReplyInputs inputs = Fixture::inputs_for(request_for(kPrompt, 200, mode), 0, 0, kNever, run);
    inputs.make_sampler = [&] {
      return Sampler(std::make_unique<OnlyOneText>(whole, dead_ends), 0, 0);
    };
    const Summary summary = fixture.decoder.run(std::move(inputs));
    REQUIRE(run.tokens == expected);
    REQUIRE(summary.draft_failure.empty());
    REQUIRE(dead_ends > 20);
    REQUIRE(summary.accepted_tokens > 100);
  }
}

// A kind that the engine has never heard of, and that reads the target's output: after a token, it
// guesses whatever the target liked best after that token before.
class LastChoices final : public Draft {
public:
  std::unique_ptr<Drafter> start(const Request& /*request*/, const SamplerFactory& /*make_sampler*/,
                                 int /*slot*/) override {
    return std::make_unique<Table>();
  }

private:
  static constexpr DraftKind kKind{"test", Origin::Lookup, {}, {15}};

  struct Table final : InstantDrafter {
    std::optional<Guess> guess(Tokens text, Tokens path) override {
      const auto found = next.find(joined(text, path).back());
      return found != next.end()
                 ? std::optional(Guess{.ranked = {{found->second, 0}}, .kind = &kKind})
                 : std::nullopt;
    }
    void observe(const TargetOutput& output) override {
      next[output.history.back()] = likeliest_tokens(output.logits, 1).front().token;
    }

    std::map<Token, Token> next;
  };
};

TEST_CASE("a new kind of draft needs only to be registered") {
  const Script script{.period = 4};
  const std::vector<Token> prompt{1, 2, 3, 4};
  for (const bool lookup : {false, true}) {
    ScriptedClock clock;
    const Letters letters;
    ScriptedModel target(script, &clock);
    Drafts drafts = make_drafts(target, nullptr);
    drafts.push_back(std::make_unique<LastChoices>());
    Decoder decoder(target, std::move(drafts), letters, clock);
    Request request = request_for(prompt, 100, Mode::Sd);
    request.speculation.lookup = lookup;
    const Fixture::Run run = Fixture::run_on(decoder, request, 0, 0, kNever);
    REQUIRE(run.tokens == expected_reply(script, prompt, 100, 0, 0));
    REQUIRE(run.summary.accepted_tokens > 80);
  }
}

} // namespace
} // namespace ssd::test
