#include "decode/speculation/speculator.h"

#include <algorithm>
#include <utility>

#include "decode/speculation/fan_out.h"

namespace ssd {
namespace {

// A draft that cannot keep up would otherwise never be heard.
constexpr int kMissesToInsist = 3;

} // namespace

Speculator::Speculator(const Request& request, int end, const Vocabulary& vocabulary,
                       Drafter* drafter, Experience& experience, Clock& clock,
                       const Interrupt& cancelled)
    : options_(request.speculation), has_draft_(drafter != nullptr), experience_(experience),
      tree_(request.prompt, experience.calibration, options_.lookup && options_.mode != Mode::Ar),
      planner_(tree_, options_, vocabulary,
               {.reply = end, .draft = drafter != nullptr ? drafter->context() : 0}),
      runner_(drafter, tree_, planner_, clock, cancelled) {}

Proposal Speculator::speculate(const RoundSettings& plan) {
  Lock lock = runner_.lock();
  runner_.set_threads(plan.layout.draft());
  planner_.set_terms(plan.prices, experience_.calibration.agreement());
  if (outcomes_prepared_) {
    count_hit_or_miss();
  }
  outcomes_prepared_ = plan.drafting == Drafting::On && plan.layout.overlapped;

  const std::vector<RankedNode> places =
      outcomes_prepared_ ? propose_and_prepare(lock) : propose_in_turn(lock, plan.drafting);
  Proposal proposal(places.size());
  std::ranges::transform(places, proposal.begin(), &RankedNode::path);
  return proposal;
}

// Speculative decoding: the draft works while the target waits.
std::vector<RankedNode> Speculator::propose_in_turn(Lock& lock, Drafting drafting) {
  runner_.end_thread(lock, drafting == Drafting::On);
  if (drafting == Drafting::On) {
    runner_.draft_proposal(lock, planner_.proposal(0).size() == 1);
  } else if (drafting == Drafting::Review) {
    review();
  }
  std::vector<RankedNode> places = choose();
  if (!has_draft_ && options_.fallback == Fallback::None) {
    places.resize(1);
  }
  return places;
}

// Speculative speculative decoding: it works while the target verifies.
std::vector<RankedNode> Speculator::propose_and_prepare(Lock& lock) {
  runner_.start_thread();
  const bool missed = !tree_.root().drafted();
  if (missed && options_.fallback == Fallback::Draft) {
    runner_.draft_proposal(lock, true);
  } else if (missed && options_.fallback == Fallback::Auto && !runner_.far_behind()) {
    runner_.draft_proposal(lock, misses_in_a_row_ % kMissesToInsist == 0);
  }
  std::vector<RankedNode> places = choose();
  if (missed && options_.fallback == Fallback::None) {
    places.resize(1);
  }
  fan_out(places, options_.fan_out, options_.branches, experience_.calibration.agreement());
  runner_.prepare_outcomes();
  return places;
}

// A mode that was asked for by name speculates even at a loss.
std::vector<RankedNode> Speculator::choose() {
  const bool insists = options_.mode != Mode::Auto && (tree_.root().drafted() || !has_draft_);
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
  std::vector<Guess> guesses = runner_.review(kReviewLength);
  experience_.calibration.doubt_agreement();
  for (std::size_t at = text.size() - guesses.size(); Guess& guess : guesses) {
    experience_.calibration.observe({.guess = std::move(guess), .match = {}}, text[at++]);
  }
}

void Speculator::read_prompt_meanwhile(PassThreads threads) {
  const Lock lock = runner_.lock();
  runner_.set_threads(threads);
  runner_.start_thread();
  runner_.read_prompt();
}

DraftState Speculator::draft_state() {
  const Lock lock = runner_.lock();
  return {.usable = runner_.usable(),
          .backlog = runner_.backlog(),
          .agreement = experience_.calibration.hopeful_agreement(),
          .hit_rate = experience_.hit_rate.value()};
}

std::optional<Guess> Speculator::guess_after(Tokens path) {
  const Lock lock = runner_.lock();
  const Node* node = tree_.find(path);
  return node != nullptr ? node->evidence.guess : std::nullopt;
}

Origin Speculator::origin_of(Tokens path, Token token) {
  const Lock lock = runner_.lock();
  const Node& parent = *tree_.find(path);
  const auto& [guess, match] = parent.evidence;
  if (!guess || (match && match->next == token && guess->token() != token)) {
    return Origin::Lookup;
  }
  return parent.prepared ? Origin::Branch : Origin::Draft;
}

std::vector<Pass> Speculator::advance(Tokens outcome) {
  const Lock lock = runner_.lock();
  tree_.advance(outcome);
  return runner_.end_round();
}

void Speculator::finish(Summary& summary) {
  Lock lock = runner_.lock();
  runner_.end_thread(lock);
  summary.cache_hits = hits_;
  summary.cache_misses = misses_;
  summary.draft_failure = runner_.failure();
}

} // namespace ssd
