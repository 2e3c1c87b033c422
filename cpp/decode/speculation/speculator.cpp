#include "decode/speculation/speculator.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "decode/sampling/likeliest.h"
#include "decode/speculation/fallback.h"

namespace ssd {
namespace {

constexpr int kObservedTokens = 32;
// The instant drafts nearly always have some guess. One below this does not stand in for a step.
constexpr double kWeakGuess = 0.4;

bool contains(Speculations replies, const Speculation* reply) {
  return std::ranges::find(replies, reply) != replies.end();
}

Mode mode_of(const Speculation* reply) { return reply->request.speculation.mode; }

// A round has one layout. It is that of the first reply that asks for `sd` or `ssd`, or else for
// `auto`.
const Request& leading_request(Speculations replies) {
  return std::ranges::min(replies, {},
                          [](const Speculation* reply) {
                            const Mode mode = mode_of(reply);
                            return std::tuple(mode == Mode::Ar, !reply->can_draft(),
                                              mode == Mode::Auto);
                          })
      ->request;
}

// The reply for which the stepped draft is readiest.
Speculation& least_behind(Speculations replies) {
  return *std::ranges::min(replies, {}, [](const Speculation* reply) {
    return std::tuple(!reply->can_draft(), reply->backlog());
  });
}

} // namespace

RoundSettings Speculator::next_round(Speculations replies, Tuner& tuner) {
  const Lock lock = runner_.lock();
  const Speculation& readiest = least_behind(replies);
  const RoundSettings round =
      tuner.next_round(leading_request(replies), length_of(replies),
                       {.usable = readiest.can_draft(),
                        .backlog = readiest.backlog_and_rest(),
                        .acceptance = statistics_.calibration.optimistic_acceptance(),
                        .hit_rate = statistics_.hit_rate.value(),
                        .tokens_per_step = std::max(1, readiest.block())});
  for (Speculation* reply : replies) {
    const bool is_worth_it = reply == &readiest || mode_of(reply) != Mode::Auto ||
                             round.layout.overlapped ||
                             tuner.repays_reading(reply->backlog_and_rest());
    reply->drafts = round.drafting == Drafting::On && reply->can_draft() && is_worth_it;
  }
  return round;
}

std::vector<Proposal> Speculator::speculate(Speculations replies, const RoundSettings& round,
                                            int most_proposed) {
  Lock lock = runner_.lock();
  runner_.set_threads(round.layout.draft());
  planner_.begin_round(replies, most_proposed, round.prices, statistics_.calibration.acceptance());
  for (Speculation* reply : replies) {
    reply->cache.count();
    reply->wait = Wait::No;
    reply->fewest = 0;
    // With no stepped draft every round is a miss, so this fallback turns the instant ones off.
    const bool is_off =
        reply->stepped == nullptr && reply->request.speculation.fallback == Fallback::None;
    reply->most = is_off ? 0 : kMaxLookahead;
  }

  const bool overlaps = round.drafting == Drafting::On && round.layout.overlapped;
  std::vector<Proposal> proposals;
  for (const std::vector<RankedNode>& nodes :
       overlaps ? propose_ssd(lock, round.prices) : propose_sd(lock, round.drafting)) {
    std::ranges::transform(nodes, std::back_inserter(proposals.emplace_back()), &RankedNode::path);
  }
  return proposals;
}

// Speculative decoding: the draft works while the target waits.
Speculator::Proposals Speculator::propose_sd(Lock& lock, Drafting drafting) {
  runner_.end_thread(lock, drafting == Drafting::On);
  if (drafting == Drafting::On) {
    const Proposals so_far = planner_.proposals();
    for (std::size_t index = 0; Speculation* reply : planner_.replies()) {
      // The planner prices a step by its first guess, which would undervalue a block.
      const std::vector<RankedNode>& own = so_far[index++];
      const bool needs_a_step = own.size() == 1 || own[1].reach < kWeakGuess || reply->block() > 0;
      const Wait wait = needs_a_step ? Wait::AtLeastOneStep : Wait::IfItPays;
      reply->wait = reply->drafts ? wait : Wait::No;
    }
    runner_.draft_proposals(lock);
  } else if (drafting == Drafting::Review) {
    review();
  }
  return best_proposals();
}

// Speculative speculative decoding: the draft works while the target verifies.
Speculator::Proposals Speculator::propose_ssd(Lock& lock, const Prices& prices) {
  runner_.start_thread();
  const Speculations replies = planner_.replies();
  const bool can_wait = batch_can_wait(length_of(replies), statistics_.hit_rate.value(),
                                       statistics_.calibration.acceptance().rate, prices);
  for (Speculation* reply : replies) {
    if (reply->drafts && !reply->cache.hit()) {
      reply->wait = wait_after_a_miss(*reply, can_wait);
      reply->most = reply->request.speculation.fallback == Fallback::None ? 0 : reply->most;
    }
  }
  if (std::ranges::any_of(replies,
                          [](const Speculation* each) { return each->wait != Wait::No; })) {
    runner_.draft_proposals(lock);
  }

  Proposals proposals = best_proposals();
  for (std::size_t index = 0; index < replies.size(); ++index) {
    if (replies[index]->drafts) {
      replies[index]->cache.choose_outcomes(proposals[index]);
    }
  }
  runner_.prepare_outcomes();
  return proposals;
}

// When the caller has chosen `sd` or `ssd`, at least one token is proposed, even at a loss.
Speculator::Proposals Speculator::best_proposals() {
  for (Speculation* reply : planner_.replies()) {
    const bool has_guessed = reply->tree.root().drafted || reply->stepped == nullptr;
    reply->fewest = mode_of(reply) != Mode::Auto && has_guessed ? 1 : 0;
  }
  return planner_.proposals();
}

void Speculator::review() {
  Speculation& reply = least_behind(planner_.replies());
  const Tokens text = reply.tree.text();
  Guesses guesses = reply.can_draft() ? runner_.review(reply, kReviewLength) : Guesses();
  statistics_.calibration.forget_acceptance();
  for (std::size_t at = text.size() - guesses.size(); std::optional<Guess>& guess : guesses) {
    statistics_.calibration.observe({.stepped = std::move(guess), .instant = {}}, text[at++]);
  }
}

void Speculator::set_batch(Speculations batch) {
  Lock lock = runner_.lock();
  if (!std::exchange(has_changed_, false) && std::ranges::equal(batch, batch_)) {
    return;
  }
  stop_drafting(lock, true);
  for (const Speculation* reply : batch_) {
    if (reply->stepped != nullptr && !contains(batch, reply)) {
      reply->stepped->suspend();
    }
  }
  // One that had no cells may find some now.
  for (Speculation* reply : batch) {
    if (reply->stepped != nullptr && reply->failure.empty() &&
        !(contains(batch_, reply) && reply->can_draft())) {
      reply->was_resumed = true;
      reply->stepped->resume(reply->tree.text());
      reply->tokens_read = reply->stepped->tokens_read();
    }
  }
  batch_.assign(batch.begin(), batch.end());
}

void Speculator::pause() {
  Lock lock = runner_.lock();
  runner_.end_thread(lock, true);
}

void Speculator::finish(Speculation& reply, Tokens text) {
  Lock lock = runner_.lock();
  stop_drafting(lock, !contains(batch_, &reply));
  std::erase(batch_, &reply);
  has_changed_ = true;
  if (reply.was_resumed) {
    reply.stepped->finish(text);
  }
  for (const auto& draft : drafts_) {
    draft->save();
  }
}

void Speculator::clear() {
  Lock lock = runner_.lock();
  stop_drafting(lock, false);
  batch_.clear();
  for (const auto& draft : drafts_) {
    draft->clear_cache();
  }
}

// Comes before any change to the batch.
void Speculator::stop_drafting(Lock& lock, bool finish_reading) {
  runner_.end_thread(lock, finish_reading);
  planner_.end_batch();
  if (runner_.take_damage()) {
    for (const auto& draft : drafts_) {
      if (draft->parameters() > 0) {
        draft->clear_cache();
      }
    }
  }
}

bool Speculator::can_read_prompt(const Speculation& reply) {
  const Lock lock = runner_.lock();
  return reply.can_draft() && !reply.stepped->reads_target_states();
}

void Speculator::read_prompts_meanwhile(PassThreads threads) {
  const Lock lock = runner_.lock();
  runner_.set_threads(threads);
  runner_.start_thread();
  runner_.read_prompts();
}

void Speculator::read_prompts(PassThreads threads) {
  Lock lock = runner_.lock();
  runner_.end_thread(lock, true);
  runner_.set_threads(threads);
  runner_.read_prompts_now(lock);
}

std::optional<Guess> Speculator::guess_after(Speculation& reply, Tokens path) {
  const Lock lock = runner_.lock();
  const Node* node = reply.tree.find(path);
  return node != nullptr ? node->evidence.stepped : std::nullopt;
}

Origin Speculator::origin_of(Speculation& reply, Tokens path, Token token) {
  const Lock lock = runner_.lock();
  return reply.origin_of(path, token);
}

void Speculator::observe(const Speculation& reply, TargetOutput output) {
  if (reply.drafters.empty()) {
    return;
  }
  const std::vector<Candidate> likeliest = likeliest_tokens(output.logits, kObservedTokens);
  output.likeliest = likeliest;
  const Lock lock = runner_.lock();
  for (const auto& drafter : reply.drafters) {
    drafter->observe(output);
  }
}

std::vector<Pass> Speculator::advance(Speculations replies, std::span<const Path> outcomes) {
  const Lock lock = runner_.lock();
  for (std::size_t index = 0; index < replies.size(); ++index) {
    replies[index]->tree.advance(outcomes[index]);
  }
  return runner_.end_round();
}

} // namespace ssd
