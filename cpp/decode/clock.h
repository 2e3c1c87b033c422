// Time and threads. Decisions depend on measured time, so tests replace this to make runs repeat.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace ssd {

// Safe for any thread.
class Clock {
public:
  virtual ~Clock() = default;

  // Seconds since some fixed moment.
  [[nodiscard]] virtual double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }
  virtual std::thread start(std::function<void()> work) { return std::thread(std::move(work)); }
  virtual void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                    const std::function<bool()>& ready) {
    changed.wait(lock, ready);
  }
};

class Stopwatch {
public:
  Stopwatch() : Stopwatch(kRealClock) {}
  explicit Stopwatch(const Clock& clock) : clock_(clock), start_(clock.now()) {}

  [[nodiscard]] double seconds() const { return clock_.now() - start_; }

private:
  static inline const Clock kRealClock{};

  const Clock& clock_;
  double start_;
};

} // namespace ssd
