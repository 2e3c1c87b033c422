#include "decode/speculator.h"

#include <algorithm>
#include <utility>

#include "decode/fan_out.h"

namespace ssd {
namespace {

// A draft that cannot keep up would otherwise never be heard.
constexpr int kMissesToInsist = 3;

} // namespace

Speculator::Speculator(const Request& request, int end, const Vocabulary& vocabulary,
                       Drafter* drafter, Experience& experience, Clock& clock,
                       const Interrupt& cancelled)
    : strategy_(request.strategy), has_draft_(drafter != nullptr), experience_(experience),
      tree_(request.prompt, experience.calibration,
            strategy_.lookup && strategy_.mode != Mode::Plain),
      planner_(tree_, strategy_, vocabulary,
               {.reply = end, .draft = drafter != nullptr ? drafter->context() : 0}),
      worker_(drafter, tree_, planner_, clock, cancelled) {}

Proposal Speculator::speculate(const Plan& plan) {
  Lock lock = worker_.lock();
  worker_.set_crew(plan.layout.draft());
  planner_.set_terms(plan.prices, experience_.calibration.agreement());
  if (outcomes_prepared_) {
    count_hit_or_miss();
  }
  outcomes_prepared_ = plan.drafting == Drafting::On && plan.layout.overlapped;

  const std::vector<Place> places =
      outcomes_prepared_ ? propose_and_prepare(lock) : propose_in_turn(lock, plan.drafting);
  Proposal proposal(places.size());
  std::ranges::transform(places, proposal.begin(), &Place::path);
  return proposal;
}

// Speculative decoding: the draft works while the target waits.
std::vector<Place> Speculator::propose_in_turn(Lock& lock, Drafting drafting) {
  worker_.end_thread(lock, drafting == Drafting::On);
  if (drafting == Drafting::On) {
    worker_.draft_proposal(lock, planner_.proposal(0).size() == 1);
  } else if (drafting == Drafting::Review) {
    review();
  }
  std::vector<Place> places = choose();
  if (!has_draft_ && strategy_.fallback == Fallback::None) {
    places.resize(1);
  }
  return places;
}

// Speculative speculative decoding: it works while the target verifies.
std::vector<Place> Speculator::propose_and_prepare(Lock& lock) {
  worker_.start_thread();
  const bool missed = !tree_.root().drafted();
  if (missed && strategy_.fallback == Fallback::Draft) {
    worker_.draft_proposal(lock, true);
  } else if (missed && strategy_.fallback == Fallback::Auto && !worker_.far_behind()) {
    worker_.draft_proposal(lock, misses_in_a_row_ % kMissesToInsist == 0);
  }
  std::vector<Place> places = choose();
  if (missed && strategy_.fallback == Fallback::None) {
    places.resize(1);
  }
  fan_out(places, strategy_.fan_out, strategy_.branches, experience_.calibration.agreement());
  worker_.prepare_outcomes();
  return places;
}

// A mode that was asked for by name speculates even at a loss.
std::vector<Place> Speculator::choose() {
  const bool insists = strategy_.mode != Mode::Auto && (tree_.root().drafted() || !has_draft_);
  return planner_.proposal(insists ? 1 : 0);
}

void Speculator::count_hit_or_miss() {
  const bool hit = tree_.root().drafted();
  ++(hit ? hits_ : misses_);
  misses_in_a_row_ = hit ? 0 : misses_in_a_row_ + 1;
  experience_.hit_rate.add(hit ? 1 : 0);
}

void Speculator::review() {
  const Tokens text = tree_.text();
  std::vector<Guess> guesses = worker_.review(kReviewLength);
  experience_.calibration.doubt_agreement();
  for (std::size_t at = text.size() - guesses.size(); Guess& guess : guesses) {
    experience_.calibration.observe({.guess = std::move(guess), .match = {}}, text[at++]);
  }
}

void Speculator::read_prompt_meanwhile(Crew crew) {
  const Lock lock = worker_.lock();
  worker_.set_crew(crew);
  worker_.start_thread();
  worker_.read_prompt();
}

DraftState Speculator::draft_state() {
  const Lock lock = worker_.lock();
  return {.usable = worker_.usable(),
          .backlog = worker_.backlog(),
          .agreement = experience_.calibration.hopeful_agreement(),
          .hit_rate = experience_.hit_rate.value()};
}

std::optional<Guess> Speculator::guess_after(Tokens path) {
  const Lock lock = worker_.lock();
  const Node* node = tree_.find(path);
  return node != nullptr ? node->evidence.guess : std::nullopt;
}

Origin Speculator::origin_of(Tokens path, Token token) {
  const Lock lock = worker_.lock();
  const Node& parent = *tree_.find(path);
  const auto& [guess, match] = parent.evidence;
  if (!guess || (match && match->next == token && guess->token() != token)) {
    return Origin::Lookup;
  }
  return parent.prepared ? Origin::Branch : Origin::Draft;
}

std::vector<Pass> Speculator::advance(Tokens outcome) {
  const Lock lock = worker_.lock();
  tree_.advance(outcome);
  return worker_.end_round();
}

void Speculator::finish(Summary& summary) {
  Lock lock = worker_.lock();
  worker_.end_thread(lock);
  summary.cache_hits = hits_;
  summary.cache_misses = misses_;
  summary.draft_failure = worker_.failure();
}

} // namespace ssd
