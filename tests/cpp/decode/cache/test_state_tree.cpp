#include <doctest/doctest.h>

#include "decode/cache/state_tree.h"
#include "decode/scripted.h"

namespace ssd::test {
namespace {

constexpr Script kRecurrent{.vocabulary = 3, .context = 4000, .recurrent = true};

bool gives_logits_of(const StateTree& states, int output, Tokens text) {
  return std::ranges::equal(states.logits(output).whole(), scripted_logits(kRecurrent, text));
}

TEST_CASE("forked states give the logits of any tree") {
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    const auto tokens = [&](int count) {
      Path path(count);
      std::ranges::generate(path, [&] { return below(2); });
      return path;
    };
    ScriptedModel model(kRecurrent);
    StateTree states(model);
    Path text = tokens(1 + below(200));
    for (int step = 0; step < 60; ++step) {
      std::vector<Path> paths(1 + below(kWidestStep));
      std::ranges::generate(paths, [&] { return tokens(below(below(9) == 0 ? kMaxDepth : 4)); });
      REQUIRE(states.evaluate(text, paths, kNever));
      for (int i = 0; i < length_of(paths); ++i) {
        REQUIRE(gives_logits_of(states, i, joined(text, paths[i])));
      }
      REQUIRE(model.used_cells() <= length_of(text) + kMaxSequences * kMaxDepth);

      text = joined(text, tokens(below(below(9) == 0 ? 50 : 3)));
      if (below(20) == 0) {
        text.resize(1 + below(length_of(text)));
      }
      if (below(10) == 0) {
        REQUIRE(states.keep(text) < length_of(text));
        REQUIRE(model.holds_only_a_start_of(text));
      }
    }
  }
}

TEST_CASE("a state is forked from its parent and the winner is not computed again") {
  ScriptedModel model(kRecurrent);
  StateTree states(model);
  const Path text(100, 2);
  const auto inputs_for = [&](const Path& more, const std::vector<Path>& paths) {
    model.inputs = 0;
    states.evaluate(joined(text, more), paths, kNever);
    return model.inputs;
  };
  CHECK(inputs_for({}, {{}}) == 100);
  CHECK(inputs_for({}, {{0}, {1}}) == 2);
  CHECK(inputs_for({}, {{0, 0}, {1, 0}, {1, 1}}) == 3);
  CHECK(inputs_for({1, 0}, {{2}}) == 1);
  CHECK(inputs_for({1, 0, 2, 1}, {{}}) == 1);
}

TEST_CASE("a review leaves the trunk alone") {
  ScriptedModel model(kRecurrent);
  StateTree states(model);
  const Path text = joined(Path(100, 2), Path(24, 1));
  states.read(Tokens(text).first(100), kNever);
  REQUIRE(states.evaluate_last(text, 12, kNever));
  CHECK(gives_logits_of(states, 0, Tokens(text).first(113)));
  CHECK(gives_logits_of(states, 11, text));
  REQUIRE(states.evaluate_last(Path(300, 1), 12, kNever));
  CHECK(gives_logits_of(states, 11, Path(24, 1)));
  CHECK(states.keep(text) == 99);
}

TEST_CASE("an interrupted reading keeps its whole passes") {
  ScriptedModel model(kRecurrent);
  StateTree states(model);
  const Path text(100, 2);
  CHECK_FALSE(states.read(text, [&] { return model.passes == 2; }));
  CHECK(model.interrupted_passes == 0);
  CHECK(states.keep(text) == model.inputs);
}

} // namespace
} // namespace ssd::test
