#include <cstdlib>
#include <random>
#include <string>

#include "decode/cache/kv_tree.h"
#include "kernels/support.h"
#include "llama/load.h"
#include "never.h"

namespace ssd::test {
namespace {

constexpr int kHybridContext = 400;

std::unique_ptr<llama::LlamaModel> load_hybrid(int threads) {
  const char* folder = std::getenv("SSD_TEST_HEADS");
  REQUIRE(folder != nullptr);
  return llama::load_model({.path = std::string(folder) + "/qwen35.gguf"},
                           {.tokens = kHybridContext, .threads = threads},
                           kernels::native_kernels())
      .model;
}

// The reference reads every text from its start, in a model of its own.
class FreshLogits {
public:
  std::span<const float> after(Tokens text) {
    kv_.keep({});
    REQUIRE(kv_.evaluate_last(text, 1, kNever));
    return kv_.logits(0).whole();
  }

private:
  std::unique_ptr<llama::LlamaModel> model_ = load_hybrid(1);
  KvCache cache_{*model_};
  KvTree kv_{cache_};
};

Path random_tokens(std::mt19937& random, std::size_t count, int kinds) {
  Path tokens(count);
  std::ranges::generate(tokens, [&] { return static_cast<Token>(random() % kinds); });
  return tokens;
}

TEST_CASE("a hybrid gives the same bits after any trees and rollbacks and interrupts" *
          needs_kernels()) {
  const std::unique_ptr model = load_hybrid(2);
  KvCache cache(*model);
  KvTree kv(cache);
  FreshLogits fresh;
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  std::vector<Token> text{1};
  int catch_ups = 0;
  int interrupts = 0;
  for (int round = 0; round < 150; ++round) {
    if (random() % 8 == 0 || length_of(text) > 200) {
      text.resize(1 + random() % text.size());
    }
    text = joined(text, random_tokens(random, random() % 4 == 0 ? random() % 30 : 0, 200));
    std::vector<Path> paths(1 + random() % 4);
    std::ranges::generate(paths, [&] { return random_tokens(random, random() % 5, 2); });

    int polls = static_cast<int>(random() % 60);
    interrupts += kv.evaluate(text, paths, [&] { return --polls < 0; }) ? 0 : 1;
    kv.keep(all_but_last(text));
    const int held = kv.held();
    const std::vector<int> lengths = model->cached_lengths();
    const int trunk = static_cast<int>(std::ranges::find(lengths, held) - lengths.begin());
    catch_ups += model->resumable(trunk, held) < held ? 1 : 0;

    REQUIRE(kv.evaluate(text, paths, kNever));
    const std::size_t taken = random() % paths.size();
    text = joined(text, paths[taken]);
    REQUIRE(same_bits(kv.logits(static_cast<int>(taken)).whole(), fresh.after(text)));
    text.push_back(2);
  }
  CHECK(catch_ups > 0);
  CHECK(interrupts > 20);
}

TEST_CASE("an interrupted round costs a hybrid none of its state" * needs_kernels()) {
  const std::unique_ptr model = load_hybrid(1);
  KvCache cache(*model);
  KvTree kv(cache);
  const std::array root{Path()};
  std::vector<Token> text(40, 1);
  for (int most_polls = 0; most_polls < 60; ++most_polls) {
    REQUIRE(kv.evaluate(text, root, kNever));
    text.push_back(most_polls);
    int polls = 0;
    kv.evaluate(text, root, [&] { return ++polls > most_polls; });
    REQUIRE(kv.borrow(all_but_last(text)) == length_of(text) - 1);
  }
}

} // namespace
} // namespace ssd::test
