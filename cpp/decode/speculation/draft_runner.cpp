#include "decode/speculation/draft_runner.h"

#include <algorithm>
#include <utility>

namespace ssd {

DraftRunner::DraftRunner(Drafter* drafter, GuessTree& tree, Planner& planner, Clock& clock,
                         const Interrupt& cancelled)
    : drafter_(drafter), tree_(tree), planner_(planner), clock_(clock), cancelled_(cancelled),
      tokens_read_(drafter != nullptr ? drafter->tokens_read() : 0) {}

DraftRunner::~DraftRunner() {
  Lock held(mutex_);
  end_thread(held);
}

bool DraftRunner::usable() const {
  return drafter_ != nullptr && failure_.empty() && length_of(tree_.text()) < drafter_->context();
}

void DraftRunner::draft_proposal(Lock& lock, bool needed) {
  phase_ = Phase::Waiting;
  guess_needed_ = needed;
  if (!serving_) {
    run_steps(lock);
  } else if (next_step()) {
    enter(Phase::Waiting);
    clock_.wait(changed_, lock, [&] { return phase_ != Phase::Waiting; });
  }
  phase_ = Phase::BetweenRounds;
}

std::vector<Guess> DraftRunner::review(int length) {
  std::vector<Guess> guesses;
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
  step.paths = phase_ == Phase::Waiting ? planner_.step_for_proposal(guess_needed_)
                                        : planner_.step_for_outcomes();
  if (step.paths.empty()) {
    return std::nullopt;
  }
  if (far_behind()) { // reading is a step of its own, which no outcome cuts short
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
  Pass::Kind kind = phase_ == Phase::Waiting ? Pass::Kind::Drafting : Pass::Kind::Branching;
  const Interrupt interrupt = [this] { return outdated_ || cancelled_(); };
  const Tokens text = text_.with(tree_.text().first(step.length));
  drafter_->set_threads(threads_);
  outdated_ = false;

  lock.unlock();
  const double begin = clock_.now();
  std::vector<Guess> guesses;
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
  passes_.push_back({kind, begin, end, drafter_->last_pass_size()});
  for (std::size_t i = 0; i < guesses.size(); ++i) {
    if (const std::optional<Tokens> path = from_root(step, step.paths[i])) {
      tree_.add(*path, std::move(guesses[i]), kind == Pass::Kind::Branching);
    }
  }
}

// What is left of a step's path now that the text has grown, unless that has ruled it out.
std::optional<Tokens> DraftRunner::from_root(const Step& step, Tokens path) const {
  const Tokens news = tree_.text().subspan(step.length);
  const bool follows = common_prefix(news, path) == length_of(news);
  return follows ? std::optional(path.subspan(news.size())) : std::nullopt;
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
    has_news_ = false;
    if (phase_ == Phase::Waiting) {
      phase_ = Phase::BetweenRounds;
      changed_.notify_all();
    }
    clock_.wait(changed_, lock, [&] { return has_news_ || stopping_; });
  }
  serving_ = false;
  changed_.notify_all();
}

void DraftRunner::enter(Phase phase) {
  phase_ = phase;
  has_news_ = true;
  changed_.notify_all();
}

// The thread does not idle between uses, because its OpenMP team would too (see reply_thread.h).
void DraftRunner::end_thread(Lock& lock, bool after_reading) {
  if (serving_) {
    stopping_ = true;
    outdated_ = !(after_reading && in_flight_ && in_flight_->paths.empty());
    changed_.notify_all();
    clock_.wait(changed_, lock, [&] { return !serving_; });
    thread_.join();
    stopping_ = false;
  }
}

} // namespace ssd
