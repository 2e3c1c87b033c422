#include "decode/speculation/speculator.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "decode/speculation/fallback.h"

namespace ssd {
namespace {

constexpr auto kUnranked = std::numeric_limits<std::ptrdiff_t>::max();

SteppedDrafter* stepped_among(std::span<const std::unique_ptr<Drafter>> drafters) {
  for (const auto& drafter : drafters) {
    if (auto* stepped = dynamic_cast<SteppedDrafter*>(drafter.get())) {
      return stepped;
    }
  }
  return nullptr;
}

std::vector<Drafter*> all_but(const Drafter* left_out,
                              std::span<const std::unique_ptr<Drafter>> drafters) {
  std::vector<Drafter*> others;
  for (const auto& drafter : drafters) {
    if (drafter.get() != left_out) {
      others.push_back(drafter.get());
    }
  }
  return others;
}

std::vector<RankedNode> root_only(std::vector<RankedNode> proposal) {
  proposal.resize(1);
  return proposal;
}

} // namespace

Speculator::Speculator(const Request& request, int end, const Vocabulary& vocabulary,
                       std::vector<std::unique_ptr<Drafter>> drafters, DraftStatistics& statistics,
                       Clock& clock, const Interrupt& cancelled)
    : options_(request.speculation), drafters_(std::move(drafters)),
      stepped_(stepped_among(drafters_)), calibration_(statistics.calibration),
      hit_rate_(statistics.hit_rate),
      tree_(request.prompt, calibration_, all_but(stepped_, drafters_)),
      cache_(tree_, options_, statistics),
      planner_(tree_, options_, vocabulary,
               {.reply = end, .draft = stepped_ != nullptr ? stepped_->context() : 0}),
      runner_(stepped_, tree_, planner_, clock, cancelled) {}

Proposal Speculator::speculate(const RoundSettings& round) {
  Lock lock = runner_.lock();
  runner_.set_threads(round.layout.draft());
  planner_.set_estimates(round.prices, calibration_.acceptance());
  cache_.count();

  const bool overlaps = round.drafting == Drafting::On && round.layout.overlapped;
  const std::vector<RankedNode> nodes =
      overlaps ? propose_ssd(lock) : propose_sd(lock, round.drafting);
  Proposal proposal(nodes.size());
  std::ranges::transform(nodes, proposal.begin(), &RankedNode::path);
  return proposal;
}

// Speculative decoding: the draft works while the target waits.
std::vector<RankedNode> Speculator::propose_sd(Lock& lock, Drafting drafting) {
  runner_.end_thread(lock, drafting == Drafting::On);
  if (drafting == Drafting::On) {
    runner_.draft_proposal(lock, planner_.proposal(0).size() == 1);
  } else if (drafting == Drafting::Review) {
    review();
  }
  // With no stepped draft every round is a miss, so this fallback turns the instant ones off.
  const bool proposes = stepped_ != nullptr || options_.fallback != Fallback::None;
  return proposes ? best_proposal() : root_only(best_proposal());
}

// Speculative speculative decoding: the draft works while the target verifies.
std::vector<RankedNode> Speculator::propose_ssd(Lock& lock) {
  runner_.start_thread();
  std::vector<RankedNode> proposal = cache_.hit() ? best_proposal() : fall_back(lock);
  cache_.choose_outcomes(proposal);
  runner_.prepare_outcomes();
  return proposal;
}

std::vector<RankedNode> Speculator::fall_back(Lock& lock) {
  const FallbackAction action =
      fallback_action(options_.fallback, cache_.misses_in_a_row(), runner_.far_behind());
  if (action == FallbackAction::WaitForDraft || action == FallbackAction::WaitIfItPays) {
    runner_.draft_proposal(lock, action == FallbackAction::WaitForDraft);
  }
  return action == FallbackAction::ProposeNothing ? root_only(best_proposal()) : best_proposal();
}

// When the caller has chosen `sd` or `ssd`, at least one token is proposed, even at a loss.
std::vector<RankedNode> Speculator::best_proposal() {
  const bool must_propose =
      options_.mode != Mode::Auto && (tree_.root().drafted || stepped_ == nullptr);
  return planner_.proposal(must_propose ? 1 : 0);
}

void Speculator::review() {
  const Tokens text = tree_.text();
  Guesses guesses = runner_.review(kReviewLength);
  calibration_.forget_acceptance();
  for (std::size_t at = text.size() - guesses.size(); std::optional<Guess>& guess : guesses) {
    calibration_.observe({.stepped = std::move(guess), .instant = {}}, text[at++]);
  }
}

void Speculator::resume() {
  const Lock lock = runner_.lock();
  runner_.resume();
}

void Speculator::suspend() {
  Lock lock = runner_.lock();
  runner_.end_thread(lock);
  if (!runner_.failure().empty()) {
    stepped_->clear_cache();
  }
}

void Speculator::finish(Tokens text) {
  suspend();
  if (stepped_ != nullptr) {
    stepped_->finish(text);
  }
}

void Speculator::read_prompt_meanwhile(PassThreads threads) {
  const Lock lock = runner_.lock();
  runner_.set_threads(threads);
  runner_.start_thread();
  runner_.read_prompt();
}

bool Speculator::can_read_prompt() {
  const Lock lock = runner_.lock();
  return runner_.usable() && !stepped_->reads_target_states();
}

DraftState Speculator::draft_state() {
  const Lock lock = runner_.lock();
  return {.usable = runner_.usable(),
          .backlog = runner_.backlog(),
          .acceptance = calibration_.optimistic_acceptance(),
          .hit_rate = hit_rate_.value()};
}

std::optional<Guess> Speculator::guess_after(Tokens path) {
  const Lock lock = runner_.lock();
  const Node* node = tree_.find(path);
  return node != nullptr ? node->evidence.stepped : std::nullopt;
}

Origin Speculator::origin_of(Tokens path, Token token) {
  const Lock lock = runner_.lock();
  const Node& parent = *tree_.find(path);
  const auto& [stepped, instant, after_forced] = parent.evidence;
  const auto rank_in = [&](const Guess& guess) {
    const auto found = std::ranges::find(guess.ranked, token, &Candidate::token);
    return found != guess.ranked.end() ? found - guess.ranked.begin() : kUnranked;
  };
  // The draft that ranked it highest, and of equals the stepped one.
  const auto best = std::ranges::min_element(instant, {}, rank_in);
  if (best != instant.end() && (!stepped || rank_in(*best) < rank_in(*stepped))) {
    return best->kind->origin;
  }
  return parent.drafted_ahead ? Origin::Branch : Origin::Draft;
}

void Speculator::observe(const TargetOutput& output) {
  const Lock lock = runner_.lock();
  for (const auto& drafter : drafters_) {
    drafter->observe(output);
  }
}

std::vector<Pass> Speculator::advance(Tokens outcome) {
  const Lock lock = runner_.lock();
  tree_.advance(outcome);
  return runner_.end_round();
}

void Speculator::report(Summary& summary) const {
  summary.cache_hits = cache_.hits();
  summary.cache_misses = cache_.misses();
  summary.draft_failure = runner_.failure();
  summary.draft_evaluations = stepped_ != nullptr ? stepped_->evaluations() : 0;
}

} // namespace ssd
