#include "runtime/reply_thread.h"

namespace ssd {
namespace {

constexpr std::size_t kMostUnreadBytes = 16 << 20;

std::size_t bytes_of(const Chunk& chunk) {
  std::size_t bytes = sizeof(Chunk) + chunk.text.size();
  for (const OutputToken& each : chunk.tokens) {
    bytes += sizeof(OutputToken) + std::span(each.logprobs).size_bytes() +
             std::span(each.logits).size_bytes();
  }
  return bytes;
}

} // namespace

ReplyThread::ReplyThread(Work work) : thread_(&ReplyThread::run, this, std::move(work)) {}

ReplyThread::~ReplyThread() {
  cancel();
  thread_.join();
}

bool ReplyThread::wait(std::chrono::duration<double> timeout) {
  if (inherited()) {
    return true;
  }
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, timeout, [&] { return ended(); });
}

void ReplyThread::await_output(std::chrono::duration<double> timeout) {
  if (inherited()) {
    return;
  }
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return ended_ || !chunks_.empty(); });
}

std::optional<Chunk> ReplyThread::next() {
  if (inherited()) {
    return std::nullopt;
  }
  const std::scoped_lock lock(mutex_);
  if (chunks_.empty()) {
    return std::nullopt;
  }
  Chunk chunk = std::move(chunks_.front());
  chunks_.pop_front();
  unread_bytes_ -= bytes_of(chunk);
  return chunk;
}

std::optional<Summary> ReplyThread::summary() {
  if (inherited()) {
    return Summary();
  }
  const std::scoped_lock lock(mutex_);
  if (!ended_ || !chunks_.empty()) {
    return std::nullopt;
  }
  if (error_) {
    std::rethrow_exception(error_);
  }
  return summary_;
}

void ReplyThread::enqueue(Chunk chunk) {
  const std::scoped_lock lock(mutex_);
  unread_bytes_ += bytes_of(chunks_.emplace_back(std::move(chunk)));
  changed_.notify_all();
}

void ReplyThread::run(Work work) {
  try {
    summary_ = work([this](Chunk chunk) { enqueue(std::move(chunk)); },
                    [this] { return cancelled_.load(std::memory_order_relaxed); },
                    [this] { return unread_bytes_ > kMostUnreadBytes; });
  } catch (...) {
    error_ = std::current_exception();
  }
  work = nullptr;
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

} // namespace ssd
