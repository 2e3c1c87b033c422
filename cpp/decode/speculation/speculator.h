// Makes the proposals for a batch of replies, from the guesses of their drafts.
#pragma once

#include <optional>

#include "decode/speculation/draft_runner.h"

namespace ssd {

// Called from the target's thread only.
class Speculator {
public:
  Speculator(const Drafts& drafts, DraftStatistics& statistics, Clock& clock)
      : drafts_(drafts), statistics_(statistics), runner_(batch_, planner_, clock) {}

  // The replies that run from now on. Only these use the stepped draft.
  void set_batch(Speculations batch);
  // Leaves the stepped draft idle until the next round or prompt.
  void pause();
  // Takes a reply out of the batch, and leaves its text cached.
  void finish(Speculation& reply, Tokens text);
  // Empties the batch, and every draft's cache. It is safe after a failed allocation.
  void clear();

  bool can_read_prompt(const Speculation& reply);
  // Has the draft read the prompts on its own thread, while the target does.
  void read_prompts_meanwhile(PassThreads threads);
  // Returns once the draft has read them.
  void read_prompts(PassThreads threads);

  // The rest are for some or all of the batch. The proposals hold at most `most_proposed` tokens.
  RoundSettings next_round(Speculations replies, Tuner& tuner);
  std::vector<Proposal> speculate(Speculations replies, const RoundSettings& round,
                                  int most_proposed);
  // The stepped draft's guess at what follows `path`, if it has made one.
  std::optional<Guess> guess_after(Speculation& reply, Tokens path);
  Origin origin_of(Speculation& reply, Tokens path, Token token);
  // Fills in the likeliest tokens, and shows the output to the drafts.
  void observe(const Speculation& reply, TargetOutput output);
  // Takes the target's tokens for each, and returns the draft's passes since the last call.
  std::vector<Pass> advance(Speculations replies, std::span<const Path> outcomes);

private:
  using Lock = DraftRunner::Lock;
  using Proposals = std::vector<std::vector<RankedNode>>;

  void stop_drafting(Lock& lock, bool finish_reading);
  Proposals propose_sd(Lock& lock, Drafting drafting);
  Proposals propose_ssd(Lock& lock, const Prices& prices);
  Proposals best_proposals();
  void review();

  const Drafts& drafts_;
  DraftStatistics& statistics_;
  std::vector<Speculation*> batch_;
  bool has_changed_ = false; // a reply has left it since set_batch()
  Planner planner_;
  DraftRunner runner_; // last, because its thread uses the rest
};

} // namespace ssd
