#include <doctest/doctest.h>

#include "decode/drafts/learning/stored_examples.h"
#include "runtime/storage/disk_store.h"
#include "runtime/temporary_folder.h"

namespace ssd::test {
namespace {

// It stands for one process.
struct Learner {
  explicit Learner(const TemporaryFolder& folder, int vocabulary = 100)
      : store(folder.root / "model", 1 << 30), stored(examples, store, limits_of(vocabulary)) {}

  static ModelLimits limits_of(int vocabulary) {
    ModelLimits limits{};
    limits.vocabulary = vocabulary;
    return limits;
  }

  void learn(Token token, int count) {
    const Example example = example_of(Path{1}, {}, std::array{Candidate{token, 0}});
    for (int i = 0; i < count; ++i) {
      examples.add(example);
    }
    stored.save();
    store.flush();
  }

  storage::DiskStore store;
  Datastore examples;
  StoredExamples stored;
};

std::ptrdiff_t files_in(const TemporaryFolder& folder) {
  return std::ranges::distance(std::filesystem::directory_iterator(folder.root / "model"));
}

TEST_CASE("a later process has the examples of all earlier ones in order") {
  const TemporaryFolder folder;
  Learner one(folder);
  Learner other(folder);
  one.learn(5, 10);
  REQUIRE(Learner(folder).examples.added() == 0);
  one.learn(6, 100);
  other.learn(7, 100);
  one.learn(8, 100);
  const Learner later(folder);
  REQUIRE(later.examples.added() == 310);
  REQUIRE(later.examples.of_age(0).successors[0] == 8);
  REQUIRE(later.examples.of_age(209).successors[0] == 5);
  REQUIRE(later.examples.of_age(309).successors[0] == 7);
  REQUIRE(files_in(folder) == 2);
}

TEST_CASE("no more is stored than a datastore holds") {
  const TemporaryFolder folder;
  for (int process = 0; process < 5; ++process) {
    Learner(folder).learn(process, Datastore::kCapacity / 3 + 1);
  }
  REQUIRE(files_in(folder) == 3);
  REQUIRE(Learner(folder).examples.of_age(Datastore::kCapacity - 1).successors[0] == 2);
}

TEST_CASE("examples that are not understood are replaced") {
  const TemporaryFolder folder;
  Learner first(folder);
  first.learn(90, 100);
  for (const std::size_t size : {std::size_t{0}, std::size_t{17}, 16 + sizeof(Example)}) {
    first.store.add_examples(Bytes(size), {});
  }
  first.store.flush();
  Learner smaller(folder, 50);
  REQUIRE(smaller.examples.added() == 0);
  smaller.learn(1, 100);
  REQUIRE(files_in(folder) == 1);
}

} // namespace
} // namespace ssd::test
