#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "decode/scripted.h"

namespace ssd::test {
namespace {

TEST_CASE("the ranking is that of adding noise to every token") {
  const std::vector<Token> history{-1};
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): it must repeat
  std::vector<float> logits(3000);
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const double temperature = seed % 2 == 0 ? 0.3 : 2;
    std::normal_distribution<float> spread(0, seed % 3 == 0 ? 0.01F : 3);
    std::ranges::generate(logits, [&] { return spread(random); });

    std::vector<Candidate> all(logits.size());
    for (Token token = 0; token < std::ssize(logits); ++token) {
      all[token] = {token, logits[token] + temperature * gumbel_noise(seed, 1, token)};
    }
    std::ranges::sort(all, std::greater{}, &Candidate::score);

    Sampler sampler = scripted_sampler(temperature, seed);
    for (const int count : {1, 2, 16}) {
      CHECK(std::ranges::equal(sampler.rank(logits, history, count), std::span(all).first(count),
                               {}, &Candidate::token, &Candidate::token));
    }
  }
}

} // namespace
} // namespace ssd::test
