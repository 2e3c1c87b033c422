// Makes one reply's proposals, from the guesses of its drafts.
#pragma once

#include <optional>

#include "decode/speculation/draft_runner.h"
#include "decode/speculation/speculation_cache.h"
#include "decode/tuning/tuner.h"

namespace ssd {

// The paths to the nodes of a tree. The first is the root's, which is empty.
using Proposal = std::vector<Path>;

// Called from the target's thread only.
class Speculator {
public:
  // `end` is the length of text at which the reply must stop.
  Speculator(const Request& request, int end, const Vocabulary& vocabulary,
             std::vector<std::unique_ptr<Drafter>> drafters, DraftStatistics& statistics,
             Clock& clock, const Interrupt& cancelled);

  // From resume() until suspend() or finish(), no other reply may use the stepped draft.
  void resume();
  void suspend();
  void finish(Tokens text);

  // Has the draft read the prompt on its own thread, while the target does.
  void read_prompt_meanwhile(PassThreads threads);
  bool can_read_prompt();
  DraftState draft_state();

  Proposal speculate(const RoundSettings& round);
  // The stepped draft's guess at what follows `path`, if it has made one.
  std::optional<Guess> guess_after(Tokens path);
  // Which draft proposed `token` after `path`.
  Origin origin_of(Tokens path, Token token);
  void observe(const TargetOutput& output);
  // Takes the target's tokens, and returns the draft's passes since the last call.
  std::vector<Pass> advance(Tokens outcome);

  // Not between resume() and suspend() or finish().
  void report(Summary& summary) const;

private:
  using Lock = DraftRunner::Lock;

  std::vector<RankedNode> propose_sd(Lock& lock, Drafting drafting);
  std::vector<RankedNode> propose_ssd(Lock& lock);
  std::vector<RankedNode> fall_back(Lock& lock);
  std::vector<RankedNode> best_proposal();
  void review();

  const SpeculationOptions& options_;
  std::vector<std::unique_ptr<Drafter>> drafters_;
  SteppedDrafter* stepped_; // one of those, or null
  Calibration& calibration_;
  const MovingAverage& hit_rate_;
  GuessTree tree_;
  SpeculationCache cache_;
  Planner planner_;
  DraftRunner runner_; // last, because its thread uses the rest
};

} // namespace ssd
