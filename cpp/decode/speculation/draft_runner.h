// Runs the steps that the planner asks of the draft, and hangs their guesses in the tree: on the
// caller's thread, or on one of its own.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "decode/clock.h"
#include "decode/drafts/draft_model.h"
#include "decode/speculation/planner.h"

namespace ssd {

// Every call needs the lock, as does any use of the tree or the planner. A step lets go of it.
class DraftRunner {
public:
  using Lock = std::unique_lock<std::mutex>;

  // `drafter` may be null. It is not free for others while the thread runs.
  DraftRunner(Drafter* drafter, GuessTree& tree, Planner& planner, Clock& clock,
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
  void start_thread();
  void end_thread(Lock& lock, bool after_reading = false);

  // These two return at once, and need the thread.
  void read_prompt() { enter(Phase::ReadingPrompt); }
  void prepare_outcomes() { enter(Phase::Verifying); }
  // Drafts for as long as that pays for keeping the target waiting; see Planner for `needed`.
  void draft_proposal(Lock& lock, bool needed);
  // See Drafter. Not while the thread runs.
  std::vector<Guess> review(int length);

  // Call when the tree has advanced. Returns the passes since the last time.
  std::vector<Pass> end_round();

private:
  enum class Phase : std::uint8_t { BetweenRounds, ReadingPrompt, Waiting, Verifying };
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

  Drafter* drafter_;
  GuessTree& tree_;
  Planner& planner_;
  Clock& clock_;
  const Interrupt& cancelled_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::BetweenRounds;
  bool guess_needed_ = false;
  PassThreads threads_;
  int tokens_read_;
  std::optional<Step> in_flight_;
  HistoryBuffer text_;                // for that step, while the tree moves on
  std::atomic<bool> outdated_{false}; // that step
  std::vector<Pass> passes_;
  std::string failure_;

  bool has_news_ = false;
  bool stopping_ = false;
  bool serving_ = false;
  std::thread thread_;
};

} // namespace ssd
