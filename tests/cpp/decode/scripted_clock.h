// Time that passes only when every thread waits, so that a run with two of them repeats exactly.
#pragma once

#include <array>
#include <cstdlib>
#include <iostream>
#include <limits>

#include "decode/clock.h"

namespace ssd::test {

// For the thread that makes it, and one other at a time. Only one of them runs at once.
class ScriptedClock final : public Clock {
public:
  [[nodiscard]] double now() const override { return now_; }

  std::thread start(std::function<void()> work) override {
    waiters_[1] = {.ready = [] { return true; }, .until = kNever};
    return std::thread([this, work = std::move(work)] {
      await_turn(1);
      work();
      waiters_[1] = {};
      hand_over();
    });
  }

  void wait(std::condition_variable& /*changed*/, std::unique_lock<std::mutex>& lock,
            const std::function<bool()>& ready) override {
    while (!ready()) {
      lock.unlock();
      yield({.ready = ready, .until = kNever});
      lock.lock();
    }
  }

  void sleep(double seconds, const std::function<bool()>& woken) {
    yield({.ready = woken, .until = now_ + seconds});
  }

private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();
  struct Waiter {
    std::function<bool()> ready = [] { return false; };
    double until = kNever;
  };

  void yield(Waiter waiter) {
    const int self = running_;
    waiters_.at(self) = std::move(waiter);
    hand_over();
    await_turn(self);
  }

  void hand_over() {
    int next = waiters_[1].ready() ? 1 : 0;
    if (!waiters_.at(next).ready()) {
      next = waiters_[1].until <= waiters_[0].until ? 1 : 0;
      now_ = waiters_.at(next).until;
    }
    if (now_ == kNever) {
      std::cerr << "the threads wait for each other\n";
      std::abort();
    }
    const std::scoped_lock lock(mutex_);
    running_ = next;
    turn_changed_.notify_all();
  }

  void await_turn(int self) {
    std::unique_lock lock(mutex_);
    turn_changed_.wait(lock, [&] { return running_ == self; });
  }

  std::array<Waiter, 2> waiters_;
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  int running_ = 0;
  double now_ = 0;
};

} // namespace ssd::test
