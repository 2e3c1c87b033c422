// Runs a list of stages on whichever threads are there to work.
//
// There are no barriers: a stage waits only for the items that a thread has taken, and the thread
// that finishes the last of them begins the next stage. So a thread that the system has put aside
// holds nobody up, unless it was in the middle of an item.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace ssd::kernels {

struct Items {
  int count = 0;
  int most_at_once = 1; // a fraction of a millisecond's worth
};

// The starts of `count` runs of memory.
struct Streams {
  const std::byte* first = nullptr;
  std::size_t stride = 0;
  int count = 0;
};

// Work that may start once all earlier stages are done. `thread` is below the team's size.
class Stage {
public:
  virtual ~Stage() = default;

  // Does what cannot be shared, or is too little to share, and says what is left.
  virtual Items begin(int thread, int threads) = 0;
  virtual void run(int begin, int end, int thread) = 0;
  // Where a thread's share will begin to read, if that is known before the stage begins.
  [[nodiscard]] virtual Streams first_reads(int /*thread*/, int /*threads*/) const { return {}; }
};

using Stages = std::vector<std::unique_ptr<Stage>>;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps cache lines apart
class Team {
public:
  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  [[nodiscard]] int size() const { return static_cast<int>(shares_.size()); }

  // Called by `callers` threads, numbered from zero, and returns when the stages are done. None may
  // call again before all have returned. `stop` is asked between stages, by one thread at a time.
  void run(const Stages& stages, const std::function<bool()>& stop, int thread, int callers);
  // Whether a run since the last finish() was cut short. Later runs then do nothing.
  [[nodiscard]] bool stopped() const { return stopped_; }

  // Until finish(), threads of the team's own help a single caller. They are made on first use, and
  // inherit that caller's affinity.
  void wake_helpers();
  // Throws what a stage threw.
  void finish();

private:
  // The items of the present stage that nobody has taken, from a thread's own share of them.
  struct alignas(8) Range {
    int begin = 0;
    int end = 0;
  };
  struct alignas(64) Share {
    std::atomic<Range> left;
  };
  enum class Duty : std::uint8_t { Rest, Help, Quit };

  template <class Done> void work_until(int thread, Done done);
  Range take(int thread);
  [[nodiscard]] Streams next_reads(int thread) const;
  void advance(int thread);
  template <class Action> void guarded(Action action);
  void serve(int thread);
  void set_duty(Duty duty);

  std::vector<Share> shares_;
  std::vector<std::thread> helpers_;
  // These belong to the thread that advances, and hold still while anyone has an item.
  std::span<const std::unique_ptr<Stage>> later_stages_;
  const std::function<bool()>* stop_ = nullptr;
  Stage* stage_ = nullptr;
  std::exception_ptr error_;

  std::atomic<int> most_at_once_{1};
  std::atomic<int> unfinished_{0};
  std::atomic<int> departed_{0};
  std::atomic<bool> stopped_{false};
  // What idle threads watch. It changes with each stage, and with either of the next two.
  alignas(64) std::atomic<unsigned> epoch_{0};
  std::atomic<bool> done_{false};
  std::atomic<Duty> duty_{Duty::Rest};
  // Where there is no futex, as on Windows, GCC 12's atomic wait can miss its notice.
  std::mutex duty_mutex_;
  std::condition_variable duty_changed_;
};

// On the calling thread only.
void run_alone(const Stages& stages);

} // namespace ssd::kernels
