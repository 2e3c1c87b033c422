#include "decode/async_speculator.h"

#include <algorithm>
#include <utility>

namespace ssd {

AsyncSpeculator::AsyncSpeculator(Drafter& drafter, Interrupt cancelled)
    : drafter_(drafter), cancelled_(std::move(cancelled)), thread_([this] { serve(); }) {}

std::vector<Token> AsyncSpeculator::speculate(Tokens text, const Prices& prices) {
  std::unique_lock lock(mutex_);
  if (!report_.failure.empty()) {
    return {};
  }

  std::optional<Proposal> proposal;
  if (const std::size_t before = std::exchange(last_length_, text.size()); before > 0) {
    const Outcome outcome{.accepted = static_cast<int>(text.size() - before - 1),
                          .next = text.back()};
    if (const auto hit = std::ranges::find(cache_, outcome, &Prepared::outcome);
        hit != cache_.end()) {
      proposal = std::move(hit->proposal);
    }
    ++(proposal ? report_.cache_hits : report_.cache_misses);
  }

  cache_.clear();
  task_ = Task{.text = {text.begin(), text.end()}, .prices = prices, .sent = proposal};
  outdated_ = true;
  changed_.notify_all();

  if (!proposal) {
    changed_.wait(lock, [&] { return fallback_ || !report_.failure.empty(); });
    proposal = std::exchange(fallback_, std::nullopt);
  }
  return proposal ? tokens_of(*proposal) : std::vector<Token>{};
}

SpeculationReport AsyncSpeculator::finish() {
  stop();
  return report_;
}

void AsyncSpeculator::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    outdated_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void AsyncSpeculator::serve() {
  try {
    while (std::optional<Task> task = next_task()) {
      work_on(std::move(*task));
    }
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    report_.failure = error.what();
    changed_.notify_all();
  }
}

std::optional<AsyncSpeculator::Task> AsyncSpeculator::next_task() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return task_ || stopping_; });
  outdated_ = stopping_;
  return stopping_ ? std::nullopt : std::exchange(task_, std::nullopt);
}

void AsyncSpeculator::work_on(Task task) {
  const Interrupt interrupt = [this] { return outdated_ || cancelled_(); };
  drafter_.advance(task.text);
  if (!task.sent) {
    task.sent = drafter_.propose(task.prices, interrupt);
    const std::scoped_lock lock(mutex_);
    fallback_ = task.sent;
    changed_.notify_all();
  }
  drafter_.fan_out(*task.sent, interrupt);
  do {
    publish(drafter_.cache(task.prices));
  } while (!interrupt() && drafter_.grow(task.prices, interrupt));
}

void AsyncSpeculator::publish(SpeculationCache cache) {
  const std::scoped_lock lock(mutex_);
  if (!outdated_) {
    cache_.swap(cache);
  }
}

} // namespace ssd
