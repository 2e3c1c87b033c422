#include <doctest/doctest.h>

#include "decode/scripted.h"

namespace ssd::test {
namespace {

TEST_CASE("a tree is one pass and its winner is not computed again") {
  ScriptedModel model({});
  KvCache cache(model);
  KvTree kv(cache);
  const std::vector<Token> text{3, 1, 4};
  kv.evaluate(text, std::vector<Path>{{}, {5}, {6}, {5, 7}, {5, 8}, {6, 7}}, kNever);
  REQUIRE(model.passes == 1);
  REQUIRE(model.inputs == 8);
  REQUIRE(model.used_cells() == 8);

  kv.evaluate(joined(text, Path{5}), std::vector<Path>{{8, 1}, {8, 2}, {7, 1}}, kNever);
  REQUIRE(model.inputs == 11);
  REQUIRE(model.used_cells() == 9);
  REQUIRE(kv.keep(joined(text, Path{5, 8, 2, 9})) == 6);
  REQUIRE(model.used_cells() == 6);
}

TEST_CASE("any paths get their own logits however crowded the cache") {
  const Script script{.context = 1000};
  ScriptedModel model(script);
  KvCache cache(model);
  KvTree kv(cache);
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): it must repeat
  const auto random_path = [&](unsigned longest) {
    Path path(random() % (longest + 1));
    std::ranges::generate(path, [&] { return random() % 4; });
    return path;
  };
  std::vector<Token> text(150, 2);
  for (int step = 0; step < 600; ++step) {
    std::vector<Path> paths(1 + random() % 16);
    std::ranges::generate(paths, [&] { return random_path(4); });
    if (kv.evaluate(text, paths, [&] { return random() % 8 == 0; })) {
      for (int index = 0; const Path& path : paths) {
        REQUIRE(std::ranges::equal(kv.logits(index++).whole(),
                                   scripted_logits(script, joined(text, path))));
      }
    }
    REQUIRE(model.used_cells() <= length_of(text) + kMaxSequences * 8);
    if (step % 10 == 9) {
      text = joined(Tokens(text).first(text.size() - (step % 50 == 9 ? 5 : 0)), random_path(3));
    }
  }
}

} // namespace
} // namespace ssd::test
