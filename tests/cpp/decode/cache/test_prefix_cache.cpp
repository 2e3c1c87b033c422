#include "check.h"
#include "decode/fixture.h"

namespace ssd::test {
namespace {

std::vector<Token> random_text(int length, std::mt19937& random) {
  std::vector<Token> text(length);
  std::ranges::generate(text, [&] { return random() % 24; });
  return text;
}

TEST(texts_from_the_shelf_give_the_same_replies_within_its_cells) {
  const Script target{.prefix_cache = 300};
  Fixture fixture(target,
                  {.parameters = 0.1, .disagreement = 0.5, .pass_ms = 1, .prefix_cache = 300});
  std::mt19937 random(2); // NOLINT(bugprone-random-generator-seed): it must repeat
  std::vector<std::vector<Token>> texts(12);
  int returns = 0;
  for (std::size_t step = 0, last = 0; step < 300; ++step) {
    const std::size_t chosen = random() % (step % 100 < 50 ? 3 : texts.size());
    std::vector<Token> prompt = texts[random() % 8 == 0 ? last : chosen];
    if (prompt.size() > 150 || random() % 5 == 0) {
      prompt.resize(random() % (prompt.size() + 1) / 2);
    }
    prompt = joined(prompt, random_text(1 + static_cast<int>(random() % 30), random));

    const Fixture::Run run = fixture.run(request_for(prompt, 8, kModes[step % 4]), 0.8, step);
    CHECK(run.tokens == expected_reply(target, prompt, 8, 0.8, step));
    returns += run.summary.cached_prompt_tokens > common_prefix(prompt, texts[last]) ? 1 : 0;
    texts[last = chosen] = joined(prompt, run.tokens);
    CHECK(fixture.target.used_cells() <= length_of(texts[last]) + target.prefix_cache);
    CHECK(run.summary.mode == Mode::Ar ||
          fixture.draft.used_cells() <= length_of(texts[last]) + target.prefix_cache);
  }
  CHECK(returns > 50);
  fixture.decoder.reset();
  CHECK(fixture.target.used_cells() == 0 && fixture.draft.used_cells() == 0);
}

TEST(a_conversation_outlasts_side_requests_that_overflow_the_shelf) {
  Fixture fixture({.prefix_cache = 320}, std::nullopt);
  std::mt19937 random(3); // NOLINT(bugprone-random-generator-seed): it must repeat
  std::vector<Token> chat = random_text(100, random);
  const auto turn = [&] {
    const int known = length_of(chat) - 1; // the last token of a reply has not been read
    chat = joined(chat, random_text(10, random));
    const Fixture::Run run = fixture.run(request_for(chat, 10, Mode::Ar));
    chat = joined(chat, run.tokens);
    return run.summary.cached_prompt_tokens == known;
  };
  CHECK(!turn() && turn());
  for (int round = 0; round < 3; ++round) {
    for (int side = 0; side < 4; ++side) {
      fixture.run(request_for(random_text(120, random), 5, Mode::Ar));
    }
    CHECK(turn());
  }

  // A new chat has not been continued yet, and the old one would leave it no room.
  chat = random_text(200, random);
  CHECK(!turn());
  fixture.run(request_for(random_text(120, random), 5, Mode::Ar));
  CHECK(turn());
}

} // namespace
} // namespace ssd::test
