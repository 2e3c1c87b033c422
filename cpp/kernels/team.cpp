#include "kernels/team.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "platform/pages.h"
#include "platform/threads.h"

namespace ssd::kernels {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostPrefetchedBytes = std::size_t{256} << 10; // which L2 keeps
constexpr std::size_t kStagesAhead = 4;
constexpr std::chrono::microseconds kSpinBeforeYielding{50};
// The system lets a thread run for a few milliseconds when another wants its core. One that offers
// the core sooner, between items, is not put aside with an item in hand.
constexpr std::chrono::milliseconds kLongestTurn{1};

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Memory is the limit of a short pass, so a thread with nothing to do fetches what it will need.
void await_change(const std::atomic<unsigned>& value, unsigned old, Streams wanted) {
  const auto unchanged = [&] { return value.load(std::memory_order_acquire) == old; };
  const std::size_t bytes = wanted.count > 0 ? kMostPrefetchedBytes / wanted.count : 0;
  for (std::size_t at = 0; at < bytes && unchanged(); at += kCacheLineBytes) {
    for (int stream = 0; stream < wanted.count; ++stream) {
      __builtin_prefetch(wanted.first + wanted.stride * stream + at, 0, 2);
    }
  }
  for (const Clock::time_point began = Clock::now(); unchanged();) {
    if (Clock::now() - began < kSpinBeforeYielding) {
      relax();
    } else {
      std::this_thread::yield();
    }
  }
}

} // namespace

Team::Team(int threads) : shares_(threads) {}

Team::~Team() {
  set_duty(Duty::Quit);
  std::ranges::for_each(helpers_, &std::thread::join);
}

void Team::run(const Stages& stages, const std::function<bool()>& stop, int thread, int callers) {
  if (thread == 0) {
    later_stages_ = stages;
    stop_ = &stop;
    advance(thread);
  }
  work_until(thread, [&] { return done_.load(); });
  if (++departed_ == callers) {
    departed_ = 0;
    done_ = false;
  }
}

void Team::wake_helpers() {
  while (helpers_.size() + 1 < shares_.size()) {
    helpers_.emplace_back([this, thread = helpers_.size() + 1, cpus = cpus_of_this_thread()] {
      pin_this_thread(cpus); // only Linux hands that down
      serve(static_cast<int>(thread));
    });
  }
  set_duty(Duty::Help);
}

void Team::finish() {
  set_duty(Duty::Rest);
  stopped_ = false;
  if (error_) {
    std::rethrow_exception(std::exchange(error_, nullptr));
  }
}

template <class Done> void Team::work_until(int thread, Done done) {
  Clock::time_point turn_began = Clock::now();
  const auto turn_is_over = [&] {
    return shares_.size() > 1 && Clock::now() - turn_began > kLongestTurn;
  };
  Streams wanted;
  while (true) {
    const unsigned epoch = epoch_.load(std::memory_order_acquire);
    if (done()) {
      return;
    }
    int finished = 0;
    for (Range taken = take(thread); taken.begin < taken.end;
         taken = turn_is_over() ? Range{} : take(thread)) {
      guarded([&] { stage_->run(taken.begin, taken.end, thread); });
      finished += taken.end - taken.begin;
    }
    if (finished == 0) {
      await_change(epoch_, epoch, std::exchange(wanted, {}));
      continue;
    }
    wanted = next_reads(thread); // now, while the stages are sure to hold still
    if (unfinished_.fetch_sub(finished, std::memory_order_acq_rel) == finished) {
      advance(thread);
      wanted = {};
    }
    if (turn_is_over()) {
      offer_core();
      turn_began = Clock::now();
    }
  }
}

// A thread goes through its own share from the front, so that it reads memory in one long run, and
// then through the others' from the back. Parts shrink towards the end.
Team::Range Team::take(int thread) {
  for (std::size_t step = 0; step < shares_.size(); ++step) {
    std::atomic<Range>& share = shares_[(thread + step) % shares_.size()].left;
    for (Range left = share.load(std::memory_order_acquire); left.begin < left.end;) {
      const int part = std::clamp((left.end - left.begin) / 2, 1, most_at_once_.load());
      const int cut = step == 0 ? left.begin + part : left.end - part;
      const Range front{.begin = left.begin, .end = cut};
      const Range back{.begin = cut, .end = left.end};
      if (share.compare_exchange_weak(left, step == 0 ? back : front, std::memory_order_acquire)) {
        return step == 0 ? front : back;
      }
    }
  }
  return {};
}

Streams Team::next_reads(int thread) const {
  for (const auto& stage : later_stages_.first(std::min(later_stages_.size(), kStagesAhead))) {
    if (const Streams reads = stage->first_reads(thread, size()); reads.count > 0) {
      return reads;
    }
  }
  return {};
}

void Team::advance(int thread) {
  const int threads = size();
  Items items;
  while (items.count == 0 && !later_stages_.empty() && !stopped_) {
    stage_ = later_stages_.front().get();
    later_stages_ = later_stages_.subspan(1);
    guarded([&] {
      if ((*stop_)()) {
        stopped_ = true;
      } else {
        items = stage_->begin(thread, threads);
      }
    });
  }

  if (items.count == 0) {
    done_ = true;
  } else {
    most_at_once_.store(std::max(1, items.most_at_once), std::memory_order_relaxed);
    unfinished_.store(items.count, std::memory_order_relaxed);
    const auto boundary = [&](int share) {
      return static_cast<int>(std::int64_t{items.count} * share / threads);
    };
    for (int share = 0; share < threads; ++share) {
      shares_[share].left.store({.begin = boundary(share), .end = boundary(share + 1)},
                                std::memory_order_release);
    }
  }
  ++epoch_;
}

template <class Action> void Team::guarded(Action action) {
  try {
    action();
  } catch (...) {
    if (!stopped_.exchange(true)) {
      error_ = std::current_exception();
    }
  }
}

void Team::serve(int thread) {
  while (duty_ != Duty::Quit) {
    work_until(thread, [&] { return duty_ != Duty::Help; });
    std::unique_lock lock(duty_mutex_);
    duty_changed_.wait(lock, [&] { return duty_ != Duty::Rest; });
  }
}

void Team::set_duty(Duty duty) {
  {
    const std::scoped_lock lock(duty_mutex_);
    duty_ = duty;
  }
  ++epoch_;
  duty_changed_.notify_all();
}

void run_alone(const Stages& stages) {
  Team team(1);
  team.run(stages, [] { return false; }, 0, 1);
  team.finish();
}

} // namespace ssd::kernels
