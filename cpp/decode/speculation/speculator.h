// Where proposals come from: the speculation cache, and after a miss the fallback.
#pragma once

#include <optional>

#include "decode/speculation/draft_runner.h"
#include "decode/tuning/tuner.h"

namespace ssd {

// The paths to the nodes of a tree. The first is the root's, which is empty.
using Proposal = std::vector<Path>;

// What outlasts a reply.
struct Experience {
  Calibration calibration;
  MovingAverage hit_rate{0.8, 8, 0.95};
};

// Serves one reply, and is called from the target's thread.
class Speculator {
public:
  // `drafter` may be null. It is not free for others until finish(). `end` is the length of text
  // at which the reply must stop.
  Speculator(const Request& request, int end, const Vocabulary& vocabulary, Drafter* drafter,
             Experience& experience, Clock& clock, const Interrupt& cancelled);

  void read_prompt_meanwhile(PassThreads threads);
  DraftState draft_state();

  Proposal speculate(const RoundSettings& plan);
  std::optional<Guess> guess_after(Tokens path);
  // Of a token that was proposed after `path`.
  Origin origin_of(Tokens path, Token token);
  // Takes what the target said, and returns the draft's passes since the last time.
  std::vector<Pass> advance(Tokens outcome);

  void finish(Summary& summary);

private:
  using Lock = DraftRunner::Lock;

  std::vector<RankedNode> propose_in_turn(Lock& lock, Drafting drafting);
  std::vector<RankedNode> propose_and_prepare(Lock& lock);
  std::vector<RankedNode> choose();
  void count_hit_or_miss();
  void review();

  const SpeculationOptions& options_;
  bool has_draft_;
  Experience& experience_;
  GuessTree tree_;
  Planner planner_;
  bool outcomes_prepared_ = false; // during the last verification
  int misses_in_a_row_ = 0;
  std::int64_t hits_ = 0;
  std::int64_t misses_ = 0;
  DraftRunner runner_; // last, because its thread uses the rest
};

} // namespace ssd
