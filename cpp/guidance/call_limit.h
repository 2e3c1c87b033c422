// Interrupts a call of llguidance that goes on too long, as every reply in a batch waits for it.
#pragma once

#include <memory>

#include "guidance/library.h"

namespace ssd::guidance {

// Cancels its matcher once one call has taken a second. That call then fails, as do all later ones.
class CallLimit {
public:
  CallLimit(const Library& library, LlgMatcher* matcher);

  int run(const auto& call) {
    begin();
    const int result = call();
    end();
    return result;
  }

private:
  struct State;

  void begin();
  void end();
  static void watch(const std::shared_ptr<State>& state);

  std::shared_ptr<State> state_;
};

} // namespace ssd::guidance
