#include <doctest/doctest.h>

#include "decode/fixture.h"
#include "decode/padding.h"

namespace ssd::test {
namespace {

TEST_CASE("a held size grows at once and shrinks to the most that recent passes needed") {
  HeldSize held;
  REQUIRE(held.next(16) == 16);
  for (int pass = 1; pass < HeldSize::kPatience; ++pass) {
    REQUIRE(held.next(pass == 2 ? 8 : 4) == 16);
  }
  REQUIRE(held.next(0) == 8);
  REQUIRE(held.next(4) == 8);
  REQUIRE(held.next(24) == 24);
}

TEST_CASE("a planner that knows of padding fills it and seldom changes its size") {
  const auto reply = [](bool tells) {
    Fixture fixture({.vocabulary = 300, .context = 4000, .pass_ms = 10, .token_ms = 0.4},
                    Script{.vocabulary = 300,
                           .context = 4000,
                           .parameters = 0.05,
                           .disagreement = 0.7,
                           .pass_ms = 0.5,
                           .token_ms = 0.02});
    fixture.target.pads = true;
    fixture.target.tells_of_padding = tells;
    const Fixture::Run run = fixture.run(request_for(kPrompt, 1500, Mode::Sd));
    return std::pair(run.seconds(),
                     fixture.target.changes_of_size / static_cast<double>(run.summary.rounds));
  };
  const auto [knowing, changes] = reply(true);
  REQUIRE(changes < 0.1);
  REQUIRE(knowing < reply(false).first);
}

} // namespace
} // namespace ssd::test
