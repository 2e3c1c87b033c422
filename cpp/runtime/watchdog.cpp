#include "runtime/watchdog.h"

#include <atomic>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>

#include "decode/clock.h"

namespace ssd {
namespace {

using namespace std::chrono_literals;

constexpr double kSlowestRate = 1e10; // Any core does far more multiply-adds a second.

} // namespace

// It is shared with the thread, which outlives the watchdog if a device never answers.
struct Watchdog::PassThread {
  std::mutex mutex;
  std::condition_variable changed;
  std::packaged_task<bool()> next;
  bool closing = false;
  std::atomic<bool> interrupted{false};

  void serve() {
    while (std::optional pass = take()) {
      (*pass)();
    }
  }

  std::optional<std::packaged_task<bool()>> take() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return next.valid() || closing; });
    return closing ? std::nullopt : std::optional(std::exchange(next, {}));
  }

  void tell(const std::function<void()>& change) {
    const std::scoped_lock lock(mutex);
    change();
    changed.notify_one();
  }
};

Watchdog::Watchdog(std::shared_ptr<Model> model, bool on_a_device, double timeout)
    : model_(std::move(model)), limits_(model_->limits()), timeout_(timeout) {
  if (on_a_device) {
    pass_thread_ = std::make_shared<PassThread>();
    thread_ = std::thread(&PassThread::serve, pass_thread_);
  }
}

Watchdog::~Watchdog() {
  if (!pass_thread_) {
    return;
  }
  pass_thread_->tell([&] { pass_thread_->closing = true; });
  if (pass_.valid() && pass_.wait_for(1s) == std::future_status::timeout) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

bool Watchdog::evaluate(std::span<const Input> batch, const Interrupt& interrupt) {
  if (still_stalled()) {
    throw std::runtime_error("it is still stalled");
  }
  // The last pass stands for the cost of attention, which grows with the text.
  const double allowed =
      timeout_ + length_of(batch) * limits_.parameters / kSlowestRate + 2 * last_pass_seconds_;
  const Stopwatch stopwatch;
  const Interrupt overdue = [&] { return stopwatch.seconds() > allowed; };
  model_->set_threads(threads_);
  model_->set_window(window_);
  model_->set_shortlist(shortlist_);

  // With more threads, that thread's OpenMP team would idle between passes (see reply_thread.h).
  const bool finished = pass_thread_ && threads_.count == 1
                            ? evaluate_on_thread(batch, interrupt, overdue)
                            : model_->evaluate(batch, [&] { return interrupt() || overdue(); });
  if (finished) {
    last_pass_seconds_ = stopwatch.seconds();
  } else if (overdue()) {
    throw std::runtime_error("it stalled for over " + std::to_string(std::lround(allowed)) +
                             " seconds");
  }
  return finished;
}

bool Watchdog::evaluate_on_thread(std::span<const Input> batch, const Interrupt& interrupt,
                                  const Interrupt& overdue) {
  std::atomic<bool>& interrupted = pass_thread_->interrupted;
  std::packaged_task<bool()> pass(
      [model = model_, inputs = std::vector(batch.begin(), batch.end()), &interrupted] {
        return model->evaluate(inputs, [&] { return interrupted.load(); });
      });
  pass_ = pass.get_future();
  interrupted = false;
  pass_thread_->tell([&] { pass_thread_->next = std::move(pass); });
  while (pass_.wait_for(5ms) == std::future_status::timeout) {
    interrupted = interrupt();
    if (overdue()) {
      return false;
    }
  }
  return pass_.get();
}

// A draft is only ever asked to go back where it can.
int Watchdog::truncate(int sequence, int length) {
  if (!still_stalled()) {
    return model_->truncate(sequence, length);
  }
  deferred_.emplace_back([=, this] { model_->truncate(sequence, length); });
  return length;
}

void Watchdog::fork(int from, int to, int begin, int end) {
  if (still_stalled()) {
    deferred_.emplace_back([=, this] { model_->fork(from, to, begin, end); });
  } else {
    model_->fork(from, to, begin, end);
  }
}

bool Watchdog::still_stalled() {
  if (pass_.valid() && pass_.wait_for(0s) == std::future_status::ready) {
    pass_ = {};
    for (const auto& change : std::exchange(deferred_, {})) {
      change();
    }
  }
  return pass_.valid();
}

} // namespace ssd
