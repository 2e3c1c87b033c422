// Runs one reply on a thread of its own, and queues its chunks for a reader.
//
// With a thread for each reply, OpenMP's team of threads ends when the reply does. Idle teams that
// linger make libgomp think the machine oversubscribed, and its barriers then sleep instead of
// spinning.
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
#include "platform/process.h"

namespace ssd {

// Safe for any thread.
class ReplyThread {
public:
  // Its sink never waits. It should pause while the reader is far behind; if it does not, the
  // context's size bounds the queue.
  using Work = std::function<Summary(const ChunkSink&, const Interrupt& cancelled,
                                     const std::function<bool()>& reader_is_behind)>;

  // `work` is destroyed, with whatever it keeps alive, before the reply counts as ended.
  explicit ReplyThread(Work work);
  ReplyThread(const ReplyThread&) = delete;
  ReplyThread& operator=(const ReplyThread&) = delete;
  ~ReplyThread();

  // True in a child of fork(). There it counts as cancelled, and must never be destroyed.
  [[nodiscard]] bool inherited() const { return process_ != process_id(); }
  // In such a child: whether it had ended before the fork.
  [[nodiscard]] bool ended() const { return ended_; }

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

  std::atomic<bool> cancelled_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Chunk> chunks_;
  std::atomic<std::size_t> unread_bytes_{0};
  Summary summary_;
  std::exception_ptr error_;
  std::atomic<bool> ended_{false};
  int process_ = process_id();
  std::thread thread_;
};

} // namespace ssd
