#include "runtime/request_queue.h"

#include <chrono>

namespace ssd {

RequestQueue::Ticket::Ticket(RequestQueue& queue) : queue_(queue) {
  const std::scoped_lock lock(queue_.mutex_);
  number_ = ++queue_.issued_;
  queue_.waiting_.insert(number_);
}

RequestQueue::Ticket::~Ticket() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.waiting_.erase(number_);
  queue_.changed_.notify_all();
}

bool RequestQueue::Ticket::await(const Interrupt& cancelled) const {
  const auto comes_first_soon = [&] {
    std::unique_lock lock(queue_.mutex_);
    return queue_.changed_.wait_for(lock, std::chrono::milliseconds(50),
                                    [&] { return *queue_.waiting_.begin() == number_; });
  };
  while (!comes_first_soon()) {
    if (cancelled()) {
      return false;
    }
  }
  return !cancelled();
}

bool RequestQueue::Ticket::others_wait() const {
  const std::scoped_lock lock(queue_.mutex_);
  return queue_.waiting_.size() > 1;
}

} // namespace ssd
