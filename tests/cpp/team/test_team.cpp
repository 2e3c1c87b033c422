#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <thread>

#include "kernels/team.h"

namespace ssd::test {
namespace {

using namespace kernels;

class Scripted final : public Stage {
public:
  using Work = std::function<void(int item, int thread)>;

  Scripted(int items, Work work) : items_(items), work_(std::move(work)) {}

  Items begin(int /*thread*/, int /*threads*/) override { return {items_, 3}; }
  void run(int begin, int end, int thread) override {
    for (int item = begin; item < end; ++item) {
      work_(item, thread);
    }
  }

private:
  int items_;
  Work work_;
};

// Each stage adds one to what the last left in another item's place, without a lock.
class Relay {
public:
  static constexpr int kStages = 200;

  explicit Relay(int items) : counts_{std::vector<int>(items), std::vector<int>(items)} {
    for (int stage = 0; stage < kStages; ++stage) {
      stages.push_back(std::make_unique<Scripted>(0, nullptr));
      stages.push_back(std::make_unique<Scripted>(items, [=, this](int item, int /*thread*/) {
        counts_[1 - stage % 2][item] = counts_[stage % 2][items - 1 - item] + 1;
      }));
    }
  }

  [[nodiscard]] bool ran(int times) const {
    return std::ranges::all_of(counts_[0], [&](int count) { return count == times * kStages; });
  }

  Stages stages;

private:
  std::array<std::vector<int>, 2> counts_;
};

const std::function<bool()> kNever = [] { return false; };

TEST_CASE("stages run in order on helpers") {
  for (const int threads : {1, 2, 5}) {
    Team team(threads);
    for (const int items : {1, 3, 100}) {
      const Relay relay(items);
      team.wake_helpers();
      team.run(relay.stages, kNever, 0, 1);
      team.run(relay.stages, kNever, 0, 1);
      team.finish();
      REQUIRE(relay.ran(2));
    }
  }
}

TEST_CASE("nothing waits for a thread that comes late") {
  Team team(3);
  for (int repeat = 0; repeat < 3; ++repeat) {
    const Relay relay(50);
    std::thread early([&] { team.run(relay.stages, kNever, 1, 3); });
    team.run(relay.stages, kNever, 0, 3);
    const bool was_done = relay.ran(1);
    team.run(relay.stages, kNever, 2, 3);
    early.join();
    REQUIRE(was_done);
    REQUIRE(relay.ran(1));
  }
}

TEST_CASE("the share of a stalled thread is taken over") {
  constexpr int kItems = 100;
  constexpr int kMostHeld = 3;
  std::atomic<bool> helper_began = false;
  std::atomic<int> by_caller = 0;
  int by_helper = 0;
  const auto await = [](auto condition) {
    while (!condition()) {
      std::this_thread::yield();
    }
  };
  Stages stages;
  stages.push_back(std::make_unique<Scripted>(kItems, [&](int /*item*/, int thread) {
    if (thread == 0) {
      await([&] { return helper_began.load(); });
      ++by_caller;
    } else if (++by_helper == 1) {
      helper_began = true;
      await([&] { return by_caller >= kItems - kMostHeld; });
    }
  }));
  Team team(2);
  team.wake_helpers();
  team.run(stages, kNever, 0, 1);
  team.finish();
  REQUIRE(by_helper == kMostHeld);
}

TEST_CASE("a stop or an exception ends a run and leaves the team usable") {
  Team team(3);
  const auto run = [&](const Stages& stages, const std::function<bool()>& stop) {
    team.wake_helpers();
    team.run(stages, stop, 0, 1);
    const bool stopped = team.stopped();
    team.finish();
    return stopped;
  };

  const Relay stopped(10);
  int polls = 0;
  REQUIRE(run(stopped.stages, [&] { return ++polls == 20; }));
  REQUIRE(polls == 20);
  REQUIRE(!stopped.ran(1));

  Relay failing(10);
  failing.stages[4] =
      std::make_unique<Scripted>(10, [](int /*item*/, int /*thread*/) { throw std::bad_alloc(); });
  REQUIRE_THROWS_AS(run(failing.stages, kNever), std::bad_alloc);
  REQUIRE(!failing.ran(1));

  const Relay whole(10);
  REQUIRE(!run(whole.stages, kNever));
  REQUIRE(whole.ran(1));
}

} // namespace
} // namespace ssd::test
