#include "decode/turns.h"

#include <chrono>

namespace ssd {

Turns::Ticket::Ticket(Turns& turns) : turns_(turns) {
  const std::scoped_lock lock(turns_.mutex_);
  number_ = ++turns_.issued_;
  turns_.line_.insert(number_);
}

Turns::Ticket::~Ticket() {
  const std::scoped_lock lock(turns_.mutex_);
  turns_.line_.erase(number_);
  turns_.changed_.notify_all();
}

bool Turns::Ticket::await(const Interrupt& cancelled) const {
  std::unique_lock lock(turns_.mutex_);
  while (*turns_.line_.begin() != number_ && !cancelled()) {
    turns_.changed_.wait_for(lock, std::chrono::milliseconds(50));
  }
  return !cancelled();
}

bool Turns::Ticket::others_wait() const {
  const std::scoped_lock lock(turns_.mutex_);
  return turns_.line_.size() > 1;
}

} // namespace ssd
