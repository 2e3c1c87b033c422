#include <doctest/doctest.h>

#include <numeric>

#include "runtime/storage/disk_store.h"
#include "runtime/temporary_folder.h"

namespace ssd::test {
namespace {

using Kind = PromptStore::Kind;
constexpr int kBlock = 4;

// Each block's bytes are as many as its first token says.
std::vector<PromptStore::Id> add_text(PromptStore& store, Tokens text) {
  std::vector<PromptStore::Id> blocks;
  for (; !text.empty(); text = text.subspan(std::min(kBlock, length_of(text)))) {
    const Tokens own = text.first(std::min(kBlock, length_of(text)));
    blocks.push_back(store.add(Kind::Cells, blocks, own, Bytes(own.front())));
  }
  return blocks;
}

TEST_CASE("another store finds the longest stored prefix whoever wrote it") {
  const TemporaryFolder folder;
  storage::DiskStore one(folder.root / "model", 1 << 20);
  storage::DiskStore other(folder.root / "model", 1 << 20);
  Path text(11);
  std::iota(text.begin(), text.end(), 1);
  add_text(one, Tokens(text).first(5));
  const std::vector<PromptStore::Id> blocks = add_text(other, text);
  other.add(Kind::State, std::span(blocks).first(1), Path{5, 6}, Bytes(99));
  other.add(Kind::State, std::span(blocks).first(1), Path{5, 7}, Bytes(98));
  REQUIRE(other.load(blocks[1])->size() == 5); // It may not be written yet.
  one.flush();
  other.flush();

  one.refresh();
  text[10] = 0;
  const PromptStore::Trail trail = one.find(text, kBlock);
  REQUIRE(trail.blocks == blocks);
  REQUIRE(trail.length == 10);
  REQUIRE(trail.states.size() == 1);
  REQUIRE(trail.states.front().length == 6);
  REQUIRE(one.load(trail.states.front().id)->size() == 99);

  std::filesystem::remove_all(folder.root);
  REQUIRE(one.load(blocks[1]) == nullptr);
  REQUIRE(one.find(text, kBlock).length <= 5);
}

TEST_CASE("a longer last block takes the place of a shorter") {
  const TemporaryFolder folder;
  storage::DiskStore store(folder.root / "model", 1 << 20);
  for (const Path& text : {Path{1}, Path{1, 2}, Path{1, 3}, Path{1, 2, 3}}) {
    add_text(store, text);
  }
  store.flush();
  REQUIRE(std::ranges::distance(std::filesystem::directory_iterator(folder.root / "model")) == 2);
}

} // namespace
} // namespace ssd::test
