// Hands each call to a thread of the caller's, so that no thread of ours ever runs Python.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "decode/sampling/logits_callback.h"

namespace ssd {

// It serves one reply.
class CallbackMailbox final : public LogitsCallback {
public:
  struct Call {
    std::vector<Token> history;
    std::vector<float> logits;
  };
  using Answer = std::optional<std::vector<float>>;

  Answer call(Tokens history, std::span<const float> logits, const Interrupt& cancelled) override;

  // Returns nothing if no call comes in time. Each call that it returns needs one answer.
  std::optional<Call> next(std::chrono::duration<double> timeout);
  void answer(Answer logits);

private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Call> call_;
  std::optional<Answer> answer_;
};

} // namespace ssd
