#include "decode/generation.h"

namespace ssd {

Generation::Generation(Work work) : thread_(&Generation::run, this, std::move(work)) {}

Generation::~Generation() {
  cancel();
  thread_.join();
}

bool Generation::wait(std::chrono::duration<double> timeout) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, timeout, [&] { return ended_; });
}

std::optional<Chunk> Generation::next(std::chrono::duration<double> timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return ended_ || !chunks_.empty(); });
  if (chunks_.empty()) {
    return std::nullopt;
  }
  Chunk chunk = std::move(chunks_.front());
  chunks_.pop_front();
  return chunk;
}

std::optional<Summary> Generation::summary() {
  const std::scoped_lock lock(mutex_);
  if (!ended_ || !chunks_.empty()) {
    return std::nullopt;
  }
  if (error_) {
    std::rethrow_exception(error_);
  }
  return summary_;
}

void Generation::run(Work work) {
  const ChunkSink enqueue = [this](const Chunk& chunk) {
    const std::scoped_lock lock(mutex_);
    chunks_.push_back(chunk);
    changed_.notify_all();
  };
  try {
    summary_ = work(enqueue, [this] { return cancelled_.load(std::memory_order_relaxed); });
  } catch (...) {
    error_ = std::current_exception();
  }
  work = nullptr;
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

} // namespace ssd
