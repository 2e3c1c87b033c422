#include <doctest/doctest.h>

#include "decode/cache/kv_tree.h"
#include "llama/load.h"
#include "platform/threads.h"

namespace ssd::test {
namespace {

using llama::cpus_for;
using Cpus = std::vector<int>;

TEST_CASE("two models divide all of the cores") {
  const std::vector<llama::Core> cores{{0, 4}, {1, 5}, {2, 6}, {3, 7}};
  REQUIRE(cpus_for({3, 1}, false, cores) == Cpus({0, 4, 1, 5, 2, 6}));
  REQUIRE(cpus_for({1, 3}, true, cores) == Cpus({3, 7}));
  REQUIRE(cpus_for({1, 3}, false, cores) == Cpus({3, 7}));
  REQUIRE(cpus_for({1, 1}, false, cores) == Cpus({0, 4, 1, 5}));
  REQUIRE(cpus_for({1, 1}, true, cores) == Cpus({2, 6, 3, 7}));
  REQUIRE(cpus_for({2, 0}, true, cores).size() == 8);
  REQUIRE(cpus_for({4, 2}, true, cores).size() == 8);
}

TEST_CASE("threads are pinned beside another model and freed afterwards" *
          doctest::skip(cpus_of_this_thread().size() < 2)) {
  const Cpus allowed = cpus_of_this_thread();
  const char* path = std::getenv("SSD_TEST_MODEL");
  REQUIRE(path != nullptr);
  const auto [model, why_stock] = llama::load_model(
      {.path = path}, {.tokens = 64, .is_draft = true, .cores = {{allowed[0]}, {allowed[1]}}},
      nullptr);
  KvCache cache(*model);
  KvTree kv(cache);
  const auto cpus_after_a_pass = [&, &model = model](PassThreads threads) {
    model->set_threads(threads);
    kv.evaluate_last(Path{1, 2}, 2, [] { return false; });
    return cpus_of_this_thread();
  };
  REQUIRE(cpus_after_a_pass({1, 1}) == Cpus{allowed[1]});
  REQUIRE(cpus_after_a_pass({2, 0}) == Cpus({allowed[0], allowed[1]}));
}

} // namespace
} // namespace ssd::test
