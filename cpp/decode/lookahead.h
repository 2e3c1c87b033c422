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
  [[nodiscard]] bool empty() const { return count_ == 0; }
  // The median, which a stall does not move; zero when empty.
  [[nodiscard]] double typical() const;

private:
  std::array<double, 5> recent_{};
  std::size_t count_ = 0;
};

// The costs of one round, as a value that can go to another thread.
struct Prices {
  std::array<double, kMaxLookahead + 1> verification{}; // in tokens, by the proposal's length
  double tokens_per_second = 0;

  // The best number of these guesses to send: at least one, if there is any.
  [[nodiscard]] int best_length(std::span<const Guess> guesses) const;
  // Whether one more guess after these is likely to pay for its verification and `seconds` more.
  [[nodiscard]] bool worth_extending(std::span<const Guess> guesses, double seconds) const;
};

// Measures the target's passes and the pace of the reply.
class CostModel {
public:
  void observe_verification(int length, double seconds);
  void observe_round(int tokens, double seconds);
  [[nodiscard]] Prices prices() const;

private:
  struct Pass {
    Timings timings;
    long last_round = 0;
  };

  std::array<Pass, kMaxLookahead + 1> passes_;
  long rounds_ = 0;
  double recent_tokens_ = 0;
  double recent_seconds_ = 0;
};

} // namespace ssd
