#include "decode/speculator.h"

#include <algorithm>
#include <utility>

#include "decode/fan_out.h"

namespace ssd {
namespace {

constexpr int kMissesToInsist = 3;

} // namespace

Speculator::Speculator(const Setting& setting, Drafter* drafter, Experience& experience)
    : setting_(setting), strategy_(setting.request.strategy), drafter_(drafter),
      experience_(experience), tree_(setting.request.prompt, experience.calibration,
                                     strategy_.lookup && strategy_.mode != Mode::Plain),
      planner_(tree_, strategy_, setting.vocabulary,
               {.reply = setting.end, .draft = drafter != nullptr ? drafter->context() : 0}),
      layout_(setting.request.threads.layouts.front()),
      tokens_read_(drafter != nullptr ? drafter->tokens_read() : 0) {}

void Speculator::read_prompt_meanwhile() {
  const Lock lock(mutex_);
  if (can_draft()) {
    start_thread();
    enter(Phase::ReadingPrompt);
  }
}

DraftState Speculator::draft_state() {
  const Lock lock(mutex_);
  return {.usable = can_draft(),
          .backlog = length_of(tree_.text()) - tokens_read_,
          .agreement = experience_.calibration.hopeful_agreement(),
          .hit_rate = experience_.hit_rate.value()};
}

Proposal Speculator::speculate(const Plan& plan) {
  const bool drafts = plan.drafting == Drafting::On;
  const bool overlapped = drafts && plan.layout.overlapped;
  if (!overlapped) {
    end_thread(drafts ? Ending::AfterReading : Ending::AtOnce);
  }
  Lock lock(mutex_);
  layout_ = plan.layout;
  if (plan.drafting == Drafting::Review) {
    review();
  }
  const Agreement agreement = experience_.calibration.agreement();
  planner_.set_terms(plan.prices, agreement);

  const bool first_overlap = overlapped && !outcome_prepared_;
  const bool missed = missed_cache();
  const Fallback fallback = strategy_.fallback;
  if (overlapped) {
    start_thread();
    // A draft that cannot keep up would otherwise never be heard.
    guess_needed_ =
        fallback == Fallback::Draft || first_overlap || misses_in_a_row_ % kMissesToInsist == 0;
    const bool waits = fallback == Fallback::Draft || (fallback == Fallback::Auto && !far_behind());
    if (missed && waits) {
      draft_now(lock);
    }
  } else if (drafts) {
    guess_needed_ = planner_.proposal(0).size() == 1;
    draft_now(lock);
  }

  const bool must_send = strategy_.mode != Mode::Auto && tree_.root().drafted();
  std::vector<Place> places = planner_.proposal(must_send ? 1 : 0);
  if (missed && fallback == Fallback::None && (overlapped || drafter_ == nullptr)) {
    places.resize(1);
  }
  outcome_prepared_ = overlapped;
  if (overlapped) {
    fan_out(places, strategy_.fan_out, strategy_.branches, agreement);
    enter(Phase::Verifying);
  }
  Proposal proposal;
  for (Place& place : places) {
    proposal.push_back(std::move(place.path));
  }
  return proposal;
}

std::optional<Guess> Speculator::guess_after(Tokens path) {
  const Lock lock(mutex_);
  const Node* node = tree_.find(path);
  return node != nullptr ? node->evidence.guess : std::nullopt;
}

std::vector<Pass> Speculator::advance(Tokens outcome) {
  const Lock lock(mutex_);
  tree_.advance(outcome);
  phase_ = Phase::BetweenRounds;
  // A step goes on if any of its guesses can still be used.
  if (in_flight_ != nullptr && !in_flight_->paths.empty()) {
    outdated_ = std::ranges::none_of(in_flight_->paths, [&](const Path& path) {
      return from_root(*in_flight_, path).has_value();
    });
  }
  return std::exchange(passes_, {});
}

void Speculator::finish(Summary& summary) {
  end_thread(Ending::AtOnce);
  summary.cache_hits = hits_;
  summary.cache_misses = misses_;
  summary.draft_failure = failure_;
}

bool Speculator::missed_cache() {
  const bool missed = !tree_.root().drafted();
  if (outcome_prepared_) {
    ++(missed ? misses_ : hits_);
    misses_in_a_row_ = missed ? misses_in_a_row_ + 1 : 0;
    experience_.hit_rate.add(missed ? 0 : 1);
  }
  return missed;
}

// Drafts for as long as that pays for keeping the target waiting.
void Speculator::draft_now(Lock& lock) {
  phase_ = Phase::Waiting;
  if (!thread_.joinable()) {
    while (const std::optional<Step> step = next_step()) {
      run(*step, lock);
    }
  } else if (next_step()) {
    enter(Phase::Waiting);
    setting_.clock.wait(changed_, lock, [&] { return phase_ != Phase::Waiting; });
  }
  phase_ = Phase::BetweenRounds;
}

void Speculator::review() {
  try {
    const Tokens text = tree_.text();
    const double begin = setting_.clock.now();
    drafter_->set_threads(layout_.draft_threads);
    std::vector<Guess> guesses = drafter_->review(text, kReviewLength, setting_.cancelled);
    experience_.calibration.doubt_agreement();
    for (std::size_t at = text.size() - guesses.size(); Guess& guess : guesses) {
      experience_.calibration.observe({.guess = std::move(guess), .match = {}}, text[at++]);
    }
    passes_.push_back({guesses.empty() ? Pass::Kind::Abandoned : Pass::Kind::Drafting, begin,
                       setting_.clock.now(), drafter_->last_pass_size()});
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
}

bool Speculator::can_draft() const {
  return drafter_ != nullptr && failure_.empty() && length_of(tree_.text()) < drafter_->context();
}

bool Speculator::far_behind() const {
  return length_of(tree_.text()) - tokens_read_ > kMaxLookahead + 2;
}

std::optional<Speculator::Step> Speculator::next_step() {
  if (!can_draft() || stopping_ || setting_.cancelled() || phase_ == Phase::BetweenRounds) {
    return std::nullopt;
  }
  const Tokens text = tree_.text();
  if (phase_ == Phase::ReadingPrompt) {
    return tokens_read_ < length_of(text) ? std::optional(Step{joined(text, {}), {}})
                                          : std::nullopt;
  }
  std::vector<Path> paths = phase_ == Phase::Waiting ? planner_.step_for_proposal(guess_needed_)
                                                     : planner_.step_for_outcomes();
  if (paths.empty()) {
    return std::nullopt;
  }
  // Reading is a step of its own, which no outcome cuts short.
  return far_behind() ? Step{joined(text.first(text.size() - 1), {}), {}}
                      : Step{joined(text, {}), std::move(paths)};
}

void Speculator::run(const Step& step, Lock& lock) {
  Pass pass{phase_ == Phase::Waiting ? Pass::Kind::Drafting : Pass::Kind::Branching,
            setting_.clock.now(), 0, 0};
  const Interrupt interrupt = [this] { return outdated_ || setting_.cancelled(); };
  drafter_->set_threads(layout_.draft_threads);
  in_flight_ = &step;
  outdated_ = false;
  lock.unlock();

  std::vector<Guess> guesses;
  std::string failure;
  try {
    if (step.paths.empty()) {
      drafter_->read(step.text, interrupt);
      pass.kind = Pass::Kind::Reading;
    } else if (guesses = drafter_->guess(step.text, step.paths, interrupt); guesses.empty()) {
      pass.kind = Pass::Kind::Abandoned;
    }
  } catch (const std::exception& error) {
    failure = error.what();
    pass.kind = Pass::Kind::Abandoned;
  }
  pass.end = setting_.clock.now();
  pass.tokens = drafter_->last_pass_size();

  lock.lock();
  in_flight_ = nullptr;
  failure_ = std::move(failure);
  tokens_read_ = drafter_->tokens_read();
  passes_.push_back(pass);
  for (std::size_t i = 0; i < guesses.size(); ++i) {
    if (const std::optional<Tokens> path = from_root(step, step.paths[i])) {
      tree_.add(*path, std::move(guesses[i]));
    }
  }
}

// What is left of a step's path now that the text has grown, unless that has ruled it out.
std::optional<Tokens> Speculator::from_root(const Step& step, Tokens path) const {
  const Tokens news = tree_.text().subspan(step.text.size());
  const bool follows = common_prefix(news, path) == length_of(news);
  return follows ? std::optional(path.subspan(news.size())) : std::nullopt;
}

void Speculator::start_thread() {
  if (!thread_.joinable()) {
    thread_ = setting_.clock.start([this] { serve(); });
    serving_ = true;
  }
}

void Speculator::serve() {
  Lock lock(mutex_);
  while (!stopping_) {
    try {
      while (const std::optional<Step> step = next_step()) {
        run(*step, lock);
      }
    } catch (const std::exception& error) { // out of memory
      failure_ = error.what();
    }
    has_news_ = false;
    if (phase_ == Phase::Waiting) {
      phase_ = Phase::BetweenRounds;
      changed_.notify_all();
    }
    setting_.clock.wait(changed_, lock, [&] { return has_news_ || stopping_; });
  }
  serving_ = false;
  changed_.notify_all();
}

void Speculator::enter(Phase phase) {
  phase_ = phase;
  has_news_ = true;
  changed_.notify_all();
}

// The thread does not idle between uses, because its OpenMP team would too (see generation.h).
void Speculator::end_thread(Ending ending) {
  if (!thread_.joinable()) {
    return;
  }
  Lock lock(mutex_);
  stopping_ = true;
  outdated_ = ending == Ending::AtOnce || (in_flight_ != nullptr && !in_flight_->paths.empty());
  changed_.notify_all();
  setting_.clock.wait(changed_, lock, [&] { return !serving_; });
  thread_.join();
  stopping_ = false;
}

} // namespace ssd
