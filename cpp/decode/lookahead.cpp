#include "decode/lookahead.h"

#include <algorithm>

namespace ssd {
namespace {

constexpr double kMemory = 0.98;
// Until lengths have varied enough to tell, a token is taken to add this share of a pass.
constexpr double kAssumedShare = 0.15;
constexpr double kAssumptionWeight = 4;
constexpr double kFirstPrice = 0.4;
constexpr double kLeastPrice = 0.02;
constexpr double kHighestPrice = 0.85; // so that lengths keep varying
constexpr double kLongestStall = 2;    // a pass counts for at most this many times its due

} // namespace

double Timings::typical() const {
  auto sorted = recent_;
  const std::span held(sorted.data(), std::min(count_, sorted.size()));
  std::ranges::sort(held);
  return held.empty() ? 0 : held[(held.size() - 1) / 2];
}

int Prices::best_length(std::span<const Guess> guesses) const {
  int length = 0;
  double chance = 1;
  for (const Guess& guess : guesses) {
    chance *= guess.chance();
    if (length > 0 && chance <= verifying) {
      break;
    }
    ++length;
  }
  return length;
}

bool Prices::worth_extending(std::span<const Guess> guesses, double seconds) const {
  // A few equally likely values for the next guess's chance. A doubtful one will not be sent, and
  // then costs only its drafting.
  constexpr std::array kChances{0.45, 0.8, 0.97, 0.99};
  double gain = 0;
  for (const double chance : kChances) {
    gain += std::max(0.0, survival(guesses) * chance - verifying) / kChances.size();
  }
  return guesses.empty() || gain > seconds * tokens_per_second;
}

void CostModel::observe(int length, double verification_seconds, int tokens, double round_seconds) {
  double seconds = verification_seconds;
  if (weight_ > 0) {
    const double longer = std::max(0.0, length - lengths_ / weight_);
    seconds =
        std::min(seconds, kLongestStall * (seconds_ / weight_ + longer * seconds_per_token()));
  }
  const auto add = [](double& sum, double value) { sum = kMemory * sum + value; };
  add(weight_, 1);
  add(lengths_, length);
  add(squared_lengths_, length * length);
  add(seconds_, seconds);
  add(length_seconds_, length * seconds);
  add(tokens_, tokens);
  add(round_seconds_, round_seconds - verification_seconds + seconds);
}

double CostModel::seconds_per_token() const {
  const double spread = squared_lengths_ - lengths_ * lengths_ / weight_;
  const double together = length_seconds_ - lengths_ * seconds_ / weight_;
  const double assumed = kAssumedShare * seconds_ / weight_;
  return std::max(0.0, together + kAssumptionWeight * assumed) / (spread + kAssumptionWeight);
}

Prices CostModel::prices() const {
  if (round_seconds_ <= 0) {
    return {.verifying = kFirstPrice, .tokens_per_second = 0};
  }
  const double pace = tokens_ / round_seconds_;
  return {.verifying = std::clamp(seconds_per_token() * pace, kLeastPrice, kHighestPrice),
          .tokens_per_second = pace};
}

} // namespace ssd
