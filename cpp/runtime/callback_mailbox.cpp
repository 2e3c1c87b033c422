#include "runtime/callback_mailbox.h"

#include <stdexcept>
#include <utility>

namespace ssd {

CallbackMailbox::Answer CallbackMailbox::call(Tokens history, std::span<const float> logits,
                                              const Interrupt& cancelled) {
  std::unique_lock lock(mutex_);
  call_ = {.history = {history.begin(), history.end()}, .logits = {logits.begin(), logits.end()}};
  changed_.notify_all();
  while (!answer_) {
    if (cancelled()) {
      call_.reset();
      return std::nullopt;
    }
    changed_.wait_for(lock, std::chrono::milliseconds(5));
  }
  Answer answer = std::move(*answer_);
  answer_.reset();
  if (answer && answer->size() != logits.size()) {
    throw std::runtime_error("a callback returned another number of logits than it was given");
  }
  return answer;
}

std::optional<CallbackMailbox::Call> CallbackMailbox::next(std::chrono::duration<double> timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return call_.has_value(); });
  return std::exchange(call_, std::nullopt);
}

void CallbackMailbox::answer(Answer logits) {
  const std::scoped_lock lock(mutex_);
  answer_.emplace(std::move(logits));
  changed_.notify_all();
}

} // namespace ssd
