// How far to draft: a token is worth proposing while its chance of being kept exceeds the number
// of tokens that the time spent on it would otherwise bring.
#pragma once

#include <array>
#include <chrono>
#include <span>

#include "decode/proposal.h"

namespace ssd {

class Stopwatch {
public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// The last few timings of one thing.
class Timings {
public:
  void add(double seconds) { recent_.at(count_++ % recent_.size()) = seconds; }
  // The median, which a stall does not move; zero when empty.
  [[nodiscard]] double typical() const;

private:
  std::array<double, 5> recent_{};
  std::size_t count_ = 0;
};

// The costs of one round, as a value that can go to another thread.
struct Prices {
  double verifying = 0; // one more token, in tokens
  double tokens_per_second = 0;

  // How many of these guesses to send: at least one, if there is any.
  [[nodiscard]] int best_length(std::span<const Guess> guesses) const;
  // Whether one more guess after these is likely to pay for `seconds` of drafting.
  [[nodiscard]] bool worth_extending(std::span<const Guess> guesses, double seconds) const;
};

// Measures the pace of the reply, and fits a line to the time of a verification by its length.
// A time kept for each length would be too noisy: one slow pass would rule that length out.
class CostModel {
public:
  void observe(int length, double verification_seconds, int tokens, double round_seconds);
  [[nodiscard]] Prices prices() const;

private:
  [[nodiscard]] double seconds_per_token() const;

  // Sums over the rounds, in which the older ones fade.
  double weight_ = 0;
  double lengths_ = 0;
  double squared_lengths_ = 0;
  double seconds_ = 0;
  double length_seconds_ = 0;
  double tokens_ = 0;
  double round_seconds_ = 0;
};

} // namespace ssd
