// Gives the decoder to one request at a time, first come, first served.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <set>

#include "decode/model.h"

namespace ssd {

// Safe for any thread. It must outlive its tickets.
class RequestQueue {
public:
  // A place in the queue, until it is destroyed.
  class Ticket {
  public:
    explicit Ticket(RequestQueue& queue);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // Waits until it is first. Returns false if it was cancelled before that. No lock is held
    // while `cancelled` is called.
    [[nodiscard]] bool await(const Interrupt& cancelled) const;
    [[nodiscard]] bool others_wait() const;

  private:
    RequestQueue& queue_;
    std::uint64_t number_;
  };

private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::uint64_t> waiting_;
  std::uint64_t issued_ = 0;
};

} // namespace ssd
