// Lets several threads' replies share a decoder. It has no thread of its own: one of the callers
// runs the steps for all, and hands that over when its own reply ends.
#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "decode/decoder.h"
#include "runtime/request_queue.h"

namespace ssd {

// Safe for any thread. Nothing else may use the decoder.
class Scheduler {
public:
  // A request's place in the order, from the moment of the call.
  class Ticket {
  public:
    explicit Ticket(Scheduler& scheduler) : place_(scheduler.queue_) {}

  private:
    friend class Scheduler;
    RequestQueue::Ticket place_;
    Stopwatch waiting_;
  };

  explicit Scheduler(Decoder& decoder) : decoder_(decoder), queue_(decoder.slots()) {}

  // Returns when the reply has ended, or throws what made it fail. The reply is not paused while
  // another request waits for a slot, because that may be its reader's own.
  Summary run(const Ticket& ticket, ReplyInputs inputs);
  // Waits for earlier requests first. `cancelled` is polled meanwhile, and may throw.
  void reset(const Interrupt& cancelled);

private:
  struct Job {
    ReplyInputs inputs;
    const Stopwatch& waiting;
    Reply* reply = nullptr;
    double waited = 0;
    bool is_done = false;
    Summary summary;
    std::exception_ptr error;
  };
  using Lock = std::unique_lock<std::mutex>;

  void lead(Lock& lock, const Job& own);
  bool start_or_finish(Job& job);

  Decoder& decoder_;
  RequestQueue queue_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Job*> jobs_; // each on its caller's stack
  bool has_leader_ = false;
};

} // namespace ssd
