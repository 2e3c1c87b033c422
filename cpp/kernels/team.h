// Shares work among the threads that llama.cpp sends into one graph node.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

namespace ssd::kernels {

// Serves one node at a time: every thread must have left a node before any enters the next.
class Team {
  friend class Worker;

  struct alignas(64) Stage {
    std::atomic<int> claimed{0};
    std::atomic<int> finished{0};
  };

  std::array<Stage, 2> stages_;
  alignas(64) std::atomic<int> departed_{0};
};

// One thread's stay in a node. All of the node's threads make the same calls in the same order.
class Worker {
public:
  Worker(Team& team, int count) : team_(team), count_(count) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() {
    if (team_.departed_.fetch_add(1, std::memory_order_acq_rel) + 1 < count_) {
      return;
    }
    team_.departed_.store(0, std::memory_order_relaxed);
    for (Team::Stage& stage : team_.stages_) {
      stage.claimed.store(0, std::memory_order_relaxed);
      stage.finished.store(0, std::memory_order_relaxed);
    }
  }

  [[nodiscard]] int count() const { return count_; }

  // Calls work(begin, end) on parts of [0, items). Parts shrink towards the end, down to
  // `smallest`, so that memory is read in long runs and a slow core holds nobody up.
  template <class Work> void share(int items, int smallest, Work work) {
    std::atomic<int>& claimed = team_.stages_.at(stage_++).claimed;
    int begin = claimed.load(std::memory_order_relaxed);
    while (begin < items) {
      const int size = std::max(smallest, (items - begin) / (2 * count_ - 1));
      const int end = std::min(items, begin + size);
      if (claimed.compare_exchange_weak(begin, end, std::memory_order_relaxed)) {
        work(begin, end);
        begin = claimed.load(std::memory_order_relaxed);
      }
    }
  }

  // The same, returning only when every thread's parts are done.
  template <class Work> void share_and_wait(int items, int smallest, Work work) {
    std::atomic<int>& finished = team_.stages_.at(stage_).finished;
    share(items, smallest, [&](int begin, int end) {
      work(begin, end);
      finished.fetch_add(end - begin, std::memory_order_release);
    });
    constexpr int kSpinsBeforeYielding = 20000;
    for (int spins = 0; finished.load(std::memory_order_acquire) < items;) {
      if (spins < kSpinsBeforeYielding) {
        ++spins;
      } else {
        std::this_thread::yield();
      }
    }
  }

private:
  Team& team_;
  int count_;
  std::size_t stage_ = 0;
};

} // namespace ssd::kernels
