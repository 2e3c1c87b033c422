#include "runtime/scheduler.h"

#include <chrono>

namespace ssd {

Summary Scheduler::run(const Ticket& ticket, ReplyInputs inputs) {
  if (!ticket.place_.await(inputs.cancelled)) {
    return {};
  }
  inputs.paused = [this, paused = std::move(inputs.paused)] {
    return paused() && !queue_.anyone_waits();
  };
  Job job{.inputs = std::move(inputs), .waiting = ticket.waiting_, .summary = {}, .error = {}};
  Lock lock(mutex_);
  jobs_.push_back(&job);
  changed_.notify_all();
  changed_.wait(lock, [&] { return job.is_done || !has_leader_; });
  if (!job.is_done) {
    lead(lock, job);
  }
  if (job.error) {
    std::rethrow_exception(job.error);
  }
  job.summary.first_token_seconds += job.waited;
  job.summary.last_token_seconds += job.waited;
  return std::move(job.summary);
}

void Scheduler::reset(const Interrupt& cancelled) {
  if (const RequestQueue::Ticket all(queue_, decoder_.slots()); all.await(cancelled)) {
    decoder_.reset();
  }
}

void Scheduler::lead(Lock& lock, const Job& own) {
  has_leader_ = true;
  while (true) {
    if (std::erase_if(jobs_, [&](Job* job) { return job->is_done = start_or_finish(*job); }) > 0) {
      changed_.notify_all();
    }
    if (own.is_done) {
      break;
    }
    lock.unlock();
    const bool has_run = decoder_.step();
    lock.lock();
    if (!has_run) { // every reader is far behind
      changed_.wait_for(lock, std::chrono::milliseconds(5));
    }
  }
  has_leader_ = false;
}

// Returns whether it is done.
bool Scheduler::start_or_finish(Job& job) {
  try {
    if (job.reply == nullptr) {
      job.waited = job.waiting.seconds();
      job.reply = &decoder_.start(std::move(job.inputs));
    }
    if (!job.reply->ended()) {
      return false;
    }
    job.summary = decoder_.finish(*job.reply);
  } catch (...) {
    job.error = std::current_exception();
  }
  return true;
}

} // namespace ssd
