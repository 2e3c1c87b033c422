#include <doctest/doctest.h>

#include "decode/fixture.h"

namespace ssd::test {
namespace {

std::vector<Token> random_text(int length, std::mt19937& random) {
  std::vector<Token> text(length);
  std::ranges::generate(text, [&] { return random() % 24; });
  return text;
}

TEST_CASE("texts from the prefix cache give the same replies within its cells") {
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
    REQUIRE(run.tokens == expected_reply(target, prompt, 8, 0.8, step));
    returns += run.summary.cached_prompt_tokens > common_prefix(prompt, texts[last]) ? 1 : 0;
    texts[last = chosen] = joined(prompt, run.tokens);
    REQUIRE(fixture.target.used_cells() <= length_of(texts[last]) + target.prefix_cache);
    REQUIRE((run.summary.mode == Mode::Ar ||
             fixture.draft.used_cells() <= length_of(texts[last]) + target.prefix_cache));
  }
  REQUIRE(returns > 50);
  fixture.decoder.reset();
  REQUIRE(fixture.target.used_cells() == 0);
  REQUIRE(fixture.draft.used_cells() == 0);
}

TEST_CASE("a conversation outlasts side requests that overflow the prefix cache") {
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
  REQUIRE(!turn());
  REQUIRE(turn());
  for (int round = 0; round < 3; ++round) {
    for (int side = 0; side < 4; ++side) {
      fixture.run(request_for(random_text(120, random), 5, Mode::Ar));
    }
    REQUIRE(turn());
  }

  // A new chat has not been continued yet, and the old one would leave it no room.
  chat = random_text(200, random);
  REQUIRE(!turn());
  fixture.run(request_for(random_text(120, random), 5, Mode::Ar));
  REQUIRE(turn());
}

} // namespace
} // namespace ssd::test
