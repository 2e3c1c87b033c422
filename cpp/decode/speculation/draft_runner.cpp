#include "decode/speculation/draft_runner.h"

#include <algorithm>
#include <utility>

namespace ssd {

DraftRunner::DraftRunner(SteppedDrafter* drafter, GuessTree& tree, Planner& planner, Clock& clock,
                         const Interrupt& cancelled)
    : drafter_(drafter), tree_(tree), planner_(planner), clock_(clock), cancelled_(cancelled) {}

DraftRunner::~DraftRunner() {
  Lock held(mutex_);
  end_thread(held);
}

bool DraftRunner::usable() const {
  return drafter_ != nullptr && failure_.empty() && length_of(tree_.text()) < drafter_->context();
}

void DraftRunner::resume() {
  if (drafter_ != nullptr) {
    drafter_->resume(tree_.text());
    tokens_read_ = drafter_->tokens_read();
  }
}

void DraftRunner::draft_proposal(Lock& lock, bool needed) {
  phase_ = Phase::TargetWaits;
  guess_needed_ = needed;
  if (!serving_) {
    run_steps(lock);
  } else if (next_step()) {
    enter(Phase::TargetWaits);
    clock_.wait(changed_, lock, [&] { return phase_ != Phase::TargetWaits; });
  }
  phase_ = Phase::BetweenRounds;
}

Guesses DraftRunner::review(int length) {
  Guesses guesses;
  try {
    const double begin = clock_.now();
    drafter_->set_threads(threads_);
    guesses = drafter_->review(tree_.text(), length, cancelled_);
    passes_.push_back({guesses.empty() ? Pass::Kind::Abandoned : Pass::Kind::Drafting, begin,
                       clock_.now(), drafter_->last_pass_size()});
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
  return guesses;
}

std::vector<Pass> DraftRunner::end_round() {
  phase_ = Phase::BetweenRounds;
  // A step goes on if any of its guesses can still be used.
  if (const std::optional<Step>& step = in_flight_; step && !step->paths.empty()) {
    outdated_ = std::ranges::none_of(
        step->paths, [&](const Path& path) { return from_root(*step, path).has_value(); });
  }
  return std::exchange(passes_, {});
}

std::optional<DraftRunner::Step> DraftRunner::next_step() {
  if (!usable() || stopping_ || cancelled_() || phase_ == Phase::BetweenRounds) {
    return std::nullopt;
  }
  Step step{.length = length_of(tree_.text()), .paths = {}};
  if (phase_ == Phase::ReadingPrompt) {
    return backlog() > 0 ? std::optional(step) : std::nullopt;
  }
  step.paths = phase_ == Phase::TargetWaits ? planner_.step_for_proposal(guess_needed_)
                                            : planner_.step_for_outcomes();
  if (step.paths.empty()) {
    return std::nullopt;
  }
  if (far_behind()) { // it first catches up, in a step that no outcome can make outdated
    --step.length;
    step.paths.clear();
  }
  return step;
}

void DraftRunner::run_steps(Lock& lock) {
  try {
    while ((in_flight_ = next_step())) {
      run(*in_flight_, lock);
    }
  } catch (const std::exception& error) {
    if (!lock.owns_lock()) {
      lock.lock();
    }
    in_flight_.reset();
    failure_ = error.what();
  }
}

void DraftRunner::run(const Step& step, Lock& lock) {
  Pass::Kind kind = phase_ == Phase::TargetWaits ? Pass::Kind::Drafting : Pass::Kind::Branching;
  const Interrupt interrupt = [this] { return outdated_ || cancelled_(); };
  const Tokens text = text_.with(tree_.text().first(step.length));
  drafter_->set_threads(threads_);
  outdated_ = false;

  lock.unlock();
  const double begin = clock_.now();
  Guesses guesses;
  if (step.paths.empty()) {
    drafter_->read(text, interrupt);
    kind = Pass::Kind::Reading;
  } else {
    guesses = drafter_->guess(text, step.paths, interrupt);
    kind = guesses.empty() ? Pass::Kind::Abandoned : kind;
  }
  const double end = clock_.now();
  lock.lock();

  tokens_read_ = drafter_->tokens_read();
  if (const int size = drafter_->last_pass_size(); size > 0) {
    passes_.push_back({kind, begin, end, size});
  }
  for (std::size_t i = 0; i < guesses.size(); ++i) {
    std::optional<Guess>& guess = guesses[i];
    const std::optional<Tokens> path = from_root(step, step.paths[i]);
    if (path && !(guess && guess->unfinished)) {
      tree_.add(*path, std::move(guess), kind == Pass::Kind::Branching);
    }
  }
}

// A step's path from the present root, or nothing if the text has since gone another way.
std::optional<Tokens> DraftRunner::from_root(const Step& step, Tokens path) const {
  const Tokens added = tree_.text().subspan(step.length);
  const bool follows = common_prefix(added, path) == length_of(added);
  return follows ? std::optional(path.subspan(added.size())) : std::nullopt;
}

void DraftRunner::start_thread() {
  if (!serving_) {
    thread_ = clock_.start([this] { serve(); });
    serving_ = true;
  }
}

void DraftRunner::serve() {
  Lock lock(mutex_);
  while (!stopping_) {
    run_steps(lock);
    has_work_ = false;
    if (phase_ == Phase::TargetWaits) {
      phase_ = Phase::BetweenRounds;
      changed_.notify_all();
    }
    clock_.wait(changed_, lock, [&] { return has_work_ || stopping_; });
  }
  serving_ = false;
  changed_.notify_all();
}

void DraftRunner::enter(Phase phase) {
  phase_ = phase;
  has_work_ = true;
  changed_.notify_all();
}

// The thread ends when it is not needed, so that its OpenMP team does too (see reply_thread.h).
void DraftRunner::end_thread(Lock& lock, bool finish_reading) {
  if (serving_) {
    stopping_ = true;
    outdated_ = !(finish_reading && in_flight_ && in_flight_->paths.empty());
    changed_.notify_all();
    clock_.wait(changed_, lock, [&] { return !serving_; });
    thread_.join();
    stopping_ = false;
  }
}

} // namespace ssd
