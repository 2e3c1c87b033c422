// Runs the stepped draft and adds its guesses to the tree: on the caller's thread in `sd`, and on a
// thread of its own in `ssd`.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "decode/clock.h"
#include "decode/drafts/draft.h"
#include "decode/sampling/history_buffer.h"
#include "decode/speculation/planner.h"

namespace ssd {

// Every call needs the lock, as does any use of the tree or the planner. It is released while a
// step runs.
class DraftRunner {
public:
  using Lock = std::unique_lock<std::mutex>;

  // `drafter` may be null.
  DraftRunner(SteppedDrafter* drafter, GuessTree& tree, Planner& planner, Clock& clock,
              const Interrupt& cancelled);
  DraftRunner(const DraftRunner&) = delete;
  DraftRunner& operator=(const DraftRunner&) = delete;
  ~DraftRunner();

  Lock lock() { return Lock(mutex_); }

  [[nodiscard]] bool usable() const;
  [[nodiscard]] int backlog() const { return length_of(tree_.text()) - tokens_read_; }
  [[nodiscard]] bool far_behind() const { return backlog() > kMaxLookahead + 2; }
  // Why the draft gave up, if it did.
  [[nodiscard]] const std::string& failure() const { return failure_; }

  void set_threads(PassThreads threads) { threads_ = threads; }
  // See SteppedDrafter. Not while the thread runs.
  void resume();
  void start_thread();
  // Abandons the step in progress, unless that only reads the text and `finish_reading` is set.
  void end_thread(Lock& lock, bool finish_reading = false);

  // These two give the thread its work, and return at once.
  void read_prompt() { enter(Phase::ReadingPrompt); }
  void prepare_outcomes() { enter(Phase::Verifying); }
  // Runs steps for as long as they are worth the target's wait. See Planner for `needed`.
  void draft_proposal(Lock& lock, bool needed);
  // See SteppedDrafter. Not while the thread runs.
  Guesses review(int length);

  // Call when the tree has advanced. Returns the passes since the last time.
  std::vector<Pass> end_round();

private:
  enum class Phase : std::uint8_t { BetweenRounds, ReadingPrompt, TargetWaits, Verifying };
  struct Step {
    int length;              // of the text
    std::vector<Path> paths; // none when it only reads the text
  };

  std::optional<Step> next_step();
  void run_steps(Lock& lock);
  void run(const Step& step, Lock& lock);
  [[nodiscard]] std::optional<Tokens> from_root(const Step& step, Tokens path) const;
  void serve();
  void enter(Phase phase);

  SteppedDrafter* drafter_;
  GuessTree& tree_;
  Planner& planner_;
  Clock& clock_;
  const Interrupt& cancelled_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::BetweenRounds;
  bool guess_needed_ = false;
  PassThreads threads_;
  int tokens_read_ = 0;
  std::optional<Step> in_flight_;
  HistoryBuffer text_;                // that step's copy, because the tree's grows meanwhile
  std::atomic<bool> outdated_{false}; // none of that step's guesses can be used any more
  std::vector<Pass> passes_;
  std::string failure_;

  bool has_work_ = false;
  bool stopping_ = false;
  bool serving_ = false;
  std::thread thread_;
};

} // namespace ssd
