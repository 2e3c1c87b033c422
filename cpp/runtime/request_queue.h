// Gives the decoder's slots to requests, first come, first served.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>

#include "decode/model.h"

namespace ssd {

// Safe for any thread. It must outlive its tickets.
class RequestQueue {
public:
  explicit RequestQueue(int slots) : slots_(slots) {}

  // A place in the queue, until it is destroyed.
  class Ticket {
  public:
    explicit Ticket(RequestQueue& queue, int slots = 1);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // Waits until it has its slots. Returns false if it was cancelled before that. No lock is held
    // while `cancelled` is called.
    [[nodiscard]] bool await(const Interrupt& cancelled) const;

  private:
    RequestQueue& queue_;
    std::uint64_t number_;
  };

  [[nodiscard]] bool anyone_waits();

private:
  [[nodiscard]] bool has_slots(std::uint64_t number) const;

  int slots_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::uint64_t, int> wanted_; // slots, by ticket
  std::uint64_t issued_ = 0;
};

} // namespace ssd
