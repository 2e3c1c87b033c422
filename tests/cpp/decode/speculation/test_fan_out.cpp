#include <doctest/doctest.h>

#include <cmath>

#include "decode/guess_of.h"
#include "decode/speculation/fan_out.h"

namespace ssd::test {
namespace {

// Along a chain of three tokens, of which the draft doubts the second.
std::vector<int> fan_outs(FanOut kind, int branches, const AcceptanceEstimate& acceptance) {
  Calibration calibration;
  GuessTree tree(Path{1}, calibration, {}, {});
  Path path;
  for (const double confidence : {0.99, 0.2, 0.99}) {
    tree.add(path, guess_of({{2, 0}, {3, -1}, {4, -1.2}, {5, -1.4}}, confidence), false);
    path.push_back(2);
  }
  const std::vector<RankedNode> chain =
      tree.likeliest(3, [](const RankedNode& /*parent*/, const RankedNode& child) {
        return child.node->token == 2;
      });
  fan_out(chain, kind, branches, acceptance);
  std::vector<int> counts(chain.size());
  std::ranges::transform(chain, counts.begin(),
                         [](const RankedNode& at) { return at.node->fan_out; });
  return counts;
}

TEST_CASE("each fan out shares branches as its formula says") {
  const double a = 0.6;
  const double r = 0.5;
  REQUIRE(fan_outs(FanOut::Uniform, 9, {a, r}) == std::vector{3, 2, 2, 2});
  REQUIRE(fan_outs(FanOut::Likelihood, 4, {a, r}) == std::vector{0, 3, 0, 1});

  const std::vector<int> geometric = fan_outs(FanOut::Geometric, 1000, {a, r});
  for (int k = 1; k <= 3; ++k) {
    const double last = k == 3 ? std::pow(1 - a, -1 / (1 + r)) : 1;
    REQUIRE(std::abs(geometric[k] - geometric[0] * std::pow(a, k / (1 + r)) * last) < 1.5);
  }
}

} // namespace
} // namespace ssd::test
