#include "decode/speculation/draft_runner.h"

#include <algorithm>
#include <utility>

namespace ssd {

DraftRunner::~DraftRunner() {
  Lock held(mutex_);
  end_thread(held);
}

void DraftRunner::draft_proposals(Lock& lock) {
  phase_ = Phase::TargetWaits;
  const auto is_empty = [](const std::vector<Path>& paths) { return paths.empty(); };
  if (!serving_) {
    run_steps(lock);
  } else if (!std::ranges::all_of(planner_.step_for_proposals(), is_empty)) {
    enter(Phase::TargetWaits);
    clock_.wait(changed_, lock, [&] { return phase_ != Phase::TargetWaits; });
  }
  phase_ = Phase::BetweenRounds;
}

void DraftRunner::read_prompts_now(Lock& lock) {
  phase_ = Phase::ReadingPrompts;
  run_steps(lock);
  phase_ = Phase::BetweenRounds;
}

Guesses DraftRunner::review(Speculation& reply, int length) {
  Guesses guesses;
  try {
    const double begin = clock_.now();
    reply.stepped->set_threads(threads_);
    guesses = reply.stepped->review(reply.tree.text(), length, reply.cancelled);
    passes_.push_back({guesses.empty() ? Pass::Kind::Abandoned : Pass::Kind::Drafting, begin,
                       clock_.now(), reply.stepped->last_pass_size()});
  } catch (const ConstraintError& error) {
    reply.failure = error.what();
  } catch (const std::exception& error) {
    fail_all(error);
  }
  return guesses;
}

std::vector<Pass> DraftRunner::end_round() {
  phase_ = Phase::BetweenRounds;
  // A step goes on if any of its guesses can still be used.
  if (!in_flight_.empty() && !only_reads()) {
    outdated_ = std::ranges::none_of(in_flight_, [](const Part& part) {
      return std::ranges::any_of(
          part.paths, [&](const Path& path) { return part.from_root(path).has_value(); });
    });
  }
  return std::exchange(passes_, {});
}

DraftRunner::Part DraftRunner::part_for(Speculation& reply, Tokens text, std::vector<Path> paths) {
  return {.reply = &reply,
          .text = reply.step_text.with(text),
          .paths = std::move(paths),
          .guesses = {},
          .failure = {}};
}

DraftRunner::Step DraftRunner::next_step() {
  if (stopping_ || phase_ == Phase::BetweenRounds) {
    return {};
  }
  if (phase_ == Phase::ReadingPrompts) {
    const auto behind = std::ranges::find_if(batch_, [](const Speculation* reply) {
      return reply->can_draft() && !reply->cancelled() && reply->backlog() > 0;
    });
    return behind != batch_.end() ? Step{part_for(**behind, (*behind)->tree.text(), {})} : Step();
  }
  std::vector<std::vector<Path>> paths =
      phase_ == Phase::TargetWaits ? planner_.step_for_proposals() : planner_.step_for_outcomes();
  Step step;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    Speculation& reply = *planner_.replies()[index];
    if (paths[index].empty()) {
      continue;
    }
    if (reply.far_behind()) { // it first catches up, in a step that no outcome can make outdated
      return {part_for(reply, all_but_last(reply.tree.text()), {})};
    }
    step.push_back(part_for(reply, reply.tree.text(), std::move(paths[index])));
  }
  return step;
}

bool DraftRunner::only_reads() const {
  return !in_flight_.empty() && in_flight_.front().paths.empty();
}

void DraftRunner::run_steps(Lock& lock) {
  try {
    while (!(in_flight_ = next_step()).empty()) {
      run_step(lock);
    }
  } catch (const std::exception& error) {
    if (!lock.owns_lock()) {
      lock.lock();
    }
    in_flight_.clear();
    fail_all(error);
  }
}

// A constraint that fails is one reply's, and has left the draft's cache as it should be.
bool DraftRunner::guess(Step& step, const Interrupt& interrupt) {
  const auto for_each_part = [&](auto action) {
    for (Part& part : step) {
      try {
        if (part.failure.empty()) {
          action(*part.reply->stepped, part);
        }
      } catch (const ConstraintError& error) {
        part.failure = error.what();
      }
    }
  };
  for_each_part([&](SteppedDrafter& drafter, const Part& part) {
    drafter.add_to_step(part.text, part.paths, interrupt);
  });
  if (!step.front().reply->stepped->run_step(interrupt)) {
    return false;
  }
  for_each_part([](SteppedDrafter& drafter, Part& part) {
    part.guesses = drafter.take_guesses(part.text, part.paths);
  });
  return true;
}

void DraftRunner::run_step(Lock& lock) {
  Pass::Kind kind = phase_ == Phase::TargetWaits ? Pass::Kind::Drafting : Pass::Kind::Branching;
  const Interrupt interrupt = [this] {
    return outdated_ || std::ranges::all_of(
                            in_flight_, [](const Part& part) { return part.reply->cancelled(); });
  };
  SteppedDrafter& first = *in_flight_.front().reply->stepped;
  first.set_threads(threads_);
  outdated_ = false;

  lock.unlock();
  const double begin = clock_.now();
  if (only_reads()) {
    first.read(in_flight_.front().text, interrupt);
    kind = Pass::Kind::Reading;
  } else if (!guess(in_flight_, interrupt)) {
    kind = Pass::Kind::Abandoned;
  }
  const double end = clock_.now();
  lock.lock();

  if (const int size = first.last_pass_size(); size > 0) {
    passes_.push_back({kind, begin, end, size});
  }
  for (Part& part : in_flight_) {
    Speculation& reply = *part.reply;
    reply.tokens_read = reply.stepped->tokens_read();
    reply.failure = std::move(part.failure);
    for (std::size_t i = 0; i < part.guesses.size(); ++i) {
      std::optional<Guess>& guess = part.guesses[i];
      const std::optional<Tokens> path = part.from_root(part.paths[i]);
      if (path && !(guess && guess->unfinished)) {
        reply.tree.add(*path, std::move(guess), kind == Pass::Kind::Branching);
      }
    }
  }
}

// The path from the present root, or nothing if the text has since gone another way.
std::optional<Tokens> DraftRunner::Part::from_root(Tokens path) const {
  const Tokens added = reply->tree.text().subspan(text.size());
  const bool follows = common_prefix(added, path) == length_of(added);
  return follows ? std::optional(path.subspan(added.size())) : std::nullopt;
}

void DraftRunner::fail_all(const std::exception& error) {
  damaged_ = true;
  for (Speculation* reply : batch_) {
    if (reply->stepped != nullptr && reply->failure.empty()) {
      reply->failure = error.what();
    }
  }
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
  phase_ = Phase::BetweenRounds;
  if (serving_) {
    stopping_ = true;
    outdated_ = !(finish_reading && only_reads());
    changed_.notify_all();
    clock_.wait(changed_, lock, [&] { return !serving_; });
    thread_.join();
    stopping_ = false;
  }
}

} // namespace ssd
