#include "decode/lookahead.h"

#include <algorithm>

namespace ssd {
namespace {

constexpr double kPaceMemory = 0.95;
constexpr long kStaleAfterRounds = 200;
constexpr double kUntimedGrowth = 0.12; // hopeful, so that a longer proposal gets tried
constexpr double kLeastChance = 0.02;
constexpr int kUntimedLength = 3;

} // namespace

double Timings::typical() const {
  auto sorted = recent_;
  const std::span held(sorted.data(), std::min(count_, sorted.size()));
  std::ranges::sort(held);
  return held.empty() ? 0 : held[(held.size() - 1) / 2];
}

int Prices::best_length(std::span<const Guess> guesses) const {
  int best = 0;
  double best_gain = 0;
  double survival = 1;
  double expected = 0;
  for (int length = 1; length <= std::ssize(guesses); ++length) {
    survival *= guesses[length - 1].chance();
    expected += survival;
    if (const double gain = expected - verification.at(length); best == 0 || gain > best_gain) {
      best = length;
      best_gain = gain;
    }
  }
  return best;
}

bool Prices::worth_extending(std::span<const Guess> guesses, double seconds) const {
  double survival = 1;
  for (const Guess& guess : guesses) {
    survival *= guess.chance();
  }
  const std::size_t length = std::min<std::size_t>(guesses.size(), kMaxLookahead - 1);
  const double verifying = verification.at(length + 1) - verification.at(length);
  // The next guess may turn out too doubtful to send, and then costs only its drafting.
  constexpr double kTypicalChance = 0.85;
  return guesses.empty() || survival * kTypicalChance >
                                std::max(kLeastChance, verifying + seconds * tokens_per_second);
}

void CostModel::observe_verification(int length, double seconds) {
  Pass& pass = passes_.at(length);
  if (rounds_ - pass.last_round > kStaleAfterRounds) {
    pass.timings = {};
  }
  pass.timings.add(seconds);
  pass.last_round = ++rounds_;
}

void CostModel::observe_round(int tokens, double seconds) {
  recent_tokens_ = kPaceMemory * recent_tokens_ + tokens;
  recent_seconds_ = kPaceMemory * recent_seconds_ + seconds;
}

Prices CostModel::prices() const {
  Prices prices;
  std::array<double, kMaxLookahead + 1> seconds{};
  for (int length = 0; length <= kMaxLookahead; ++length) {
    if (const Pass& pass = passes_.at(length); rounds_ - pass.last_round <= kStaleAfterRounds) {
      seconds.at(length) = pass.timings.typical();
    }
  }
  const auto* timed = std::ranges::find_if(seconds, [](double time) { return time > 0; });
  if (timed == seconds.end() || recent_seconds_ <= 0) {
    for (int length = kUntimedLength + 1; length <= kMaxLookahead; ++length) {
      prices.verification.at(length) = length - kUntimedLength;
    }
    return prices;
  }

  prices.tokens_per_second = recent_tokens_ / recent_seconds_;
  const double growth = kUntimedGrowth * *timed;
  double time = *timed - growth * static_cast<double>(timed - seconds.begin() + 1);
  for (int length = 0; length <= kMaxLookahead; ++length) {
    time = seconds.at(length) > 0 ? std::max(time, seconds.at(length)) : time + growth;
    prices.verification.at(length) = time * prices.tokens_per_second;
  }
  return prices;
}

} // namespace ssd
