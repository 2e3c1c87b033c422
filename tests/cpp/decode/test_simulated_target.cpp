#include <doctest/doctest.h>

#include "decode/fixture.h"
#include "decode/sampling/likeliest.h"
#include "decode/simulated_target.h"

namespace ssd::test {
namespace {

TEST_CASE("a simulated target gives nothing away after a wrong guess") {
  SimulatedTarget target(ScriptedModel({}).limits());
  target.load({1, 2, 3, 4});
  KvCache cache(target);
  KvTree kv(cache);
  const std::vector<Path> paths{{}, {3}, {9}, {9, 4}, {9, 4, 5}};
  kv.evaluate(Path{1, 2}, paths, kNever);
  Path possible;
  for (int path = 0; path < length_of(paths); ++path) {
    for (const Candidate& candidate : likeliest_tokens(kv.logits(path), 2)) {
      possible.push_back(candidate.token);
    }
  }
  REQUIRE(possible == Path{3, 4});
}

TEST_CASE("a simulated pass costs more for each token and each row") {
  SimulatedTarget target(ScriptedModel({}).limits());
  target.set_costs({1, 2, 4}, 0.25);
  std::vector<Input> batch(3, {.token = 0, .position = 0, .sequences = 1, .wants_logits = true});
  REQUIRE(target.seconds_for(std::span(batch).first(1)) == 1);
  REQUIRE(target.seconds_for(batch) == 4.5);
  batch.front().wants_logits = false;
  REQUIRE(target.seconds_for(batch) == 4.25);
}

} // namespace
} // namespace ssd::test
