#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "decode/sampling/log_total.h"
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

TEST_CASE("the quick total of a row is that of the exponentials") {
  for (const double spread : {0.0, 1.0, 8.0}) {
    std::vector<float> logits{-INFINITY};
    double total = 0;
    for (Token token = 0; token < 100000; ++token) {
      logits.push_back(static_cast<float>(spread * gumbel_noise(1, 2, token)));
      total += std::exp(static_cast<double>(logits.back()));
    }
    CHECK(std::abs(log_total_of(logits, std::ranges::max(logits)) - std::log(total)) < 1e-6);
  }
}

} // namespace
} // namespace ssd::test
