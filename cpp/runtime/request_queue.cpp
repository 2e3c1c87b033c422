#include "runtime/request_queue.h"

#include <chrono>

namespace ssd {

RequestQueue::Ticket::Ticket(RequestQueue& turns) : queue_(turns) {
  const std::scoped_lock lock(queue_.mutex_);
  number_ = ++queue_.issued_;
  queue_.line_.insert(number_);
}

RequestQueue::Ticket::~Ticket() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.line_.erase(number_);
  queue_.changed_.notify_all();
}

bool RequestQueue::Ticket::await(const Interrupt& cancelled) const {
  std::unique_lock lock(queue_.mutex_);
  while (*queue_.line_.begin() != number_ && !cancelled()) {
    queue_.changed_.wait_for(lock, std::chrono::milliseconds(50));
  }
  return !cancelled();
}

bool RequestQueue::Ticket::others_wait() const {
  const std::scoped_lock lock(queue_.mutex_);
  return queue_.line_.size() > 1;
}

} // namespace ssd
