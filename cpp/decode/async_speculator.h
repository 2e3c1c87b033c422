// Speculative speculative decoding: the draft works on its own thread while the target verifies.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "decode/speculator.h"

namespace ssd {

// The thread lives until finish(), and has the drafter to itself until then.
class AsyncSpeculator final : public Speculator {
public:
  // `cancelled` is polled from the draft's thread.
  AsyncSpeculator(Drafter& drafter, Interrupt cancelled);
  AsyncSpeculator(const AsyncSpeculator&) = delete;
  AsyncSpeculator& operator=(const AsyncSpeculator&) = delete;
  ~AsyncSpeculator() override { stop(); }

  std::vector<Token> speculate(Tokens text, const Prices& prices) override;
  SpeculationReport finish() override;

private:
  // A newer task replaces one that the draft has not taken yet.
  struct Task {
    std::vector<Token> text;
    Prices prices;
    std::optional<Proposal> sent; // none after a miss: the target is waiting for one
  };

  void stop();
  void serve();
  std::optional<Task> next_task();
  void work_on(Task task);
  void publish(SpeculationCache cache);

  Drafter& drafter_;
  Interrupt cancelled_;
  std::size_t last_length_ = 0; // of the text; the target's thread only

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Task> task_;
  std::optional<Proposal> fallback_;
  SpeculationCache cache_;
  SpeculationReport report_;
  bool stopping_ = false;
  std::atomic<bool> outdated_{false}; // the draft's work in hand; written under the mutex

  std::thread thread_;
};

} // namespace ssd
