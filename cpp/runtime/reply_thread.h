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

// Safe for any thread. The work pauses for a reader who is far behind, unless it is in another
// call's way: that call may be the reader's own. The context's size then bounds the queue.
class ReplyThread {
public:
  using Work = std::function<Summary(const ChunkSink&, const Interrupt& cancelled)>;

  // `work` is destroyed, with whatever it keeps alive, before the generation counts as ended.
  // `in_the_way` is asked only while it runs.
  ReplyThread(Work work, std::function<bool()> in_the_way);
  ReplyThread(const ReplyThread&) = delete;
  ReplyThread& operator=(const ReplyThread&) = delete;
  ~ReplyThread();

  void cancel() { cancelled_ = true; }
  // Whether the work has ended in time.
  bool wait(std::chrono::duration<double> timeout);

  // Until there is a chunk to read, the work has ended, or the time is up.
  void await_output(std::chrono::duration<double> timeout);
  std::optional<Chunk> next();
  // Nothing until the work has ended and every chunk was read. Throws what the work threw.
  std::optional<Summary> summary();

private:
  void run(Work work);
  void enqueue(Chunk chunk);

  std::function<bool()> in_the_way_;
  std::atomic<bool> cancelled_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Chunk> chunks_;
  std::size_t unread_bytes_ = 0;
  Summary summary_;
  std::exception_ptr error_;
  bool ended_ = false;
  std::thread thread_;
};

} // namespace ssd
