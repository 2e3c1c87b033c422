#include "runtime/request_queue.h"

#include <chrono>

namespace ssd {

RequestQueue::Ticket::Ticket(RequestQueue& queue, int slots) : queue_(queue) {
  const std::scoped_lock lock(queue_.mutex_);
  number_ = ++queue_.issued_;
  queue_.wanted_.emplace(number_, slots);
}

RequestQueue::Ticket::~Ticket() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.wanted_.erase(number_);
  queue_.changed_.notify_all();
}

bool RequestQueue::Ticket::await(const Interrupt& cancelled) const {
  const auto gets_them_soon = [&] {
    std::unique_lock lock(queue_.mutex_);
    return queue_.changed_.wait_for(lock, std::chrono::milliseconds(50),
                                    [&] { return queue_.has_slots(number_); });
  };
  while (!gets_them_soon()) {
    if (cancelled()) {
      return false;
    }
  }
  return !cancelled();
}

bool RequestQueue::anyone_waits() {
  const std::scoped_lock lock(mutex_);
  return !wanted_.empty() && !has_slots(wanted_.rbegin()->first);
}

bool RequestQueue::has_slots(std::uint64_t number) const {
  int left = slots_;
  for (auto ticket = wanted_.begin(); left >= 0 && ticket != wanted_.upper_bound(number);
       ++ticket) {
    left -= ticket->second;
  }
  return left >= 0;
}

} // namespace ssd
