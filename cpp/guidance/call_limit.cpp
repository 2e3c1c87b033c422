#include "guidance/call_limit.h"

#include <chrono>
#include <cstdint>
#include <mutex>
#include <thread>

namespace ssd::guidance {
namespace {

// Looks are counted instead of seconds, so that a process that was suspended is not late.
constexpr std::chrono::milliseconds kBetweenLooks{50};
constexpr int kMostLooks = 20;

} // namespace

struct CallLimit::State {
  State(const Library& library, LlgMatcher* matcher)
      : handle(library.cancellation_of(matcher), library.free_cancellation),
        cancel(library.cancel) {}

  std::unique_ptr<LlgCancellation, void (*)(LlgCancellation*)> handle;
  void (*cancel)(const LlgCancellation*);
  std::mutex mutex;
  std::uint64_t calls = 0;
  bool is_in_a_call = false;
  bool is_watched = false;
};

CallLimit::CallLimit(const Library& library, LlgMatcher* matcher)
    : state_(std::make_shared<State>(library, matcher)) {}

void CallLimit::begin() {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->is_watched) {
    std::thread(watch, state_).detach();
    state_->is_watched = true;
  }
  ++state_->calls;
  state_->is_in_a_call = true;
}

void CallLimit::end() {
  const std::scoped_lock lock(state_->mutex);
  state_->is_in_a_call = false;
}

// The thread ends by itself when the calls stop. Nobody joins it, which a forked child could not.
void CallLimit::watch(const std::shared_ptr<State>& state) {
  std::uint64_t seen = 0;
  for (int looks = 1;; ++looks) {
    std::this_thread::sleep_for(kBetweenLooks);
    const std::scoped_lock lock(state->mutex);
    if (state->calls != seen) {
      seen = state->calls;
      looks = 1;
    } else if (!state->is_in_a_call) {
      state->is_watched = false;
      return;
    } else if (looks == kMostLooks) {
      state->cancel(state->handle.get());
    }
  }
}

} // namespace ssd::guidance
