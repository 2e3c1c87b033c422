#include "check.h"
#include "decode/scripted.h"

namespace ssd::test {
namespace {

TEST(a_tree_is_one_pass_and_its_winner_is_not_computed_again) {
  ScriptedModel model({});
  KvTree sequences(model);
  const std::vector<Token> text{3, 1, 4};
  sequences.evaluate(text, std::vector<Path>{{}, {5}, {6}, {5, 7}, {5, 8}, {6, 7}}, kNever);
  CHECK(model.passes == 1 && model.inputs == 8 && model.used_cells() == 8);

  sequences.evaluate(joined(text, Path{5}), std::vector<Path>{{8, 1}, {8, 2}, {7, 1}}, kNever);
  CHECK(model.inputs == 11 && model.used_cells() == 9);
  CHECK(sequences.keep(joined(text, Path{5, 8, 2, 9})) == 6 && model.used_cells() == 6);
}

TEST(any_paths_get_their_own_logits_however_crowded_the_cache) {
  const Script script{.context = 1000};
  ScriptedModel model(script);
  KvTree sequences(model);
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
    if (sequences.evaluate(text, paths, [&] { return random() % 8 == 0; })) {
      for (int index = 0; const Path& path : paths) {
        CHECK(std::ranges::equal(sequences.logits(index++),
                                 scripted_logits(script, joined(text, path))));
      }
    }
    CHECK(model.used_cells() <= length_of(text) + kMaxSequences * 8);
    if (step % 10 == 9) {
      text = joined(Tokens(text).first(text.size() - (step % 50 == 9 ? 5 : 0)), random_path(3));
    }
  }
}

} // namespace
} // namespace ssd::test
