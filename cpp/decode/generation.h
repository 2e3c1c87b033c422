// One reply in the making, on a thread of its own, read from a queue.
//
// A thread for each reply also means that OpenMP's workers end with it. Idle teams that linger
// make libgomp think the machine oversubscribed, and every barrier in the process then sleeps.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "decode/request.h"

namespace ssd {

// Safe for any thread. The work never waits for the reader; the context's size bounds the queue.
class Generation {
public:
  using Work = std::function<Summary(const ChunkSink&, const Interrupt& cancelled)>;

  // `work` is destroyed, with whatever it keeps alive, before the generation counts as ended.
  explicit Generation(Work work);
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;
  ~Generation();

  void cancel() { cancelled_ = true; }
  // Whether the work has ended in time.
  bool wait(std::chrono::duration<double> timeout);

  // The next chunk, if one comes in time.
  std::optional<Chunk> next(std::chrono::duration<double> timeout);
  // Nothing until the work has ended and every chunk was read. Throws what the work threw.
  std::optional<Summary> summary();

private:
  void run(Work work);

  std::atomic<bool> cancelled_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Chunk> chunks_;
  Summary summary_;
  std::exception_ptr error_;
  bool ended_ = false;
  std::thread thread_;
};

} // namespace ssd
