#include <doctest/doctest.h>

#include "decode/sampling/token_counts.h"

namespace ssd::test {
namespace {

TEST_CASE("counts follow a branch without reading the settled text again") {
  TokenCounts counts(2, 100'000);
  std::vector<Token> text(10'000, 1);
  counts.in(joined(text, Path{2, 2}));
  text[5] = 9; // a second reading would find this
  REQUIRE(counts.in(joined(text, Path{3})) == std::unordered_map<Token, int>{{1, 9998}, {3, 1}});
}

} // namespace
} // namespace ssd::test
