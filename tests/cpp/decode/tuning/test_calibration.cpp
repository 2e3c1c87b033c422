#include <doctest/doctest.h>

#include <cmath>

#include "decode/guess_of.h"
#include "decode/tuning/calibration.h"

namespace ssd::test {
namespace {

TEST_CASE("calibration learns that a confident draft is wrong") {
  const Evidence evidence{.stepped = guess_of({{4, 9.0}, {5, 3.0}, {6, 2.0}}, 0.98), .instant = {}};
  Calibration calibration;
  REQUIRE(calibration.predict(evidence).front().probability > 0.85);
  for (int i = 0; i < 100; ++i) {
    calibration.observe(evidence, i % 4 == 0 ? 4 : 9);
  }
  const Distribution tokens = calibration.predict(evidence);
  REQUIRE(tokens[0].token == 4);
  REQUIRE(tokens[0].probability > 0.2);
  REQUIRE(tokens[0].probability < 0.4);
  REQUIRE(tokens[1].token == 5);
  REQUIRE(tokens[1].probability < 0.01);
}

TEST_CASE("an instant draft that is right overrules the stepped one") {
  static constexpr DraftKind kOther{"other", Origin::Lookup, {}, {}};
  const Evidence evidence{.stepped = guess_of({{4, 9.0}, {5, 3.0}}, 0.6),
                          .instant = {{.ranked = {{5, 0}}, .kind = &kOther}}};
  Calibration calibration;
  REQUIRE(calibration.predict(evidence).front().token == 4);
  for (int i = 0; i < 50; ++i) {
    calibration.observe(evidence, 5);
  }
  REQUIRE(calibration.predict(evidence).front().token == 5);
}

TEST_CASE("a forced token is certain and the value after it is judged apart") {
  const Evidence free{.stepped = guess_of({{4, 9.0}, {5, 3.0}}, 0.98), .instant = {}};
  Evidence forced = free;
  forced.instant = {guess_of({{4, 0.0}}, 0.5)};
  forced.instant[0].is_certain = true;
  Evidence value = free;
  value.after_forced = forced.next_after_forced();

  Calibration calibration;
  const double at_first = calibration.predict(free).front().probability;
  for (int i = 0; i < 100; ++i) {
    calibration.observe(forced, 4);
    calibration.observe(value, 9);
  }
  REQUIRE(calibration.predict(forced).front().probability == 1);
  REQUIRE(calibration.predict(free).front().probability == at_first);
  REQUIRE(calibration.predict(value).front().probability < 0.2);
}

TEST_CASE("acceptance and the exponent are estimated") {
  std::vector<Candidate> ranked(12);
  for (Token token = 0; token < length_of(ranked); ++token) {
    ranked[token] = {token, -1.0 * token};
  }
  for (const auto& [acceptance, exponent] : {std::pair(0.8, 0.4), std::pair(0.5, 1.2)}) {
    Calibration calibration;
    AcceptanceEstimate mean{};
    for (int i = 0; i < 4000; ++i) {
      const double uniform = std::exp(-std::exp(-gumbel_noise(1, i, 0)));
      const double rank = std::pow((1 - acceptance) / uniform, 1 / exponent);
      calibration.observe({guess_of(ranked, 0.5), {}}, static_cast<Token>(std::min(rank, 99.0)));
      mean.rate += calibration.acceptance().rate / 4000;
      mean.exponent += calibration.acceptance().exponent / 4000;
    }
    REQUIRE(std::abs(mean.rate - acceptance) < 0.03);
    REQUIRE(std::abs(mean.exponent - exponent) < 0.1);
  }
}

} // namespace
} // namespace ssd::test
