// Runs the stepped draft for a batch of replies, and adds its guesses to their trees: on the
// caller's thread in `sd`, and on a thread of its own in `ssd`.
#pragma once

#include <atomic>
#include <optional>
#include <utility>

#include "decode/clock.h"
#include "decode/speculation/planner.h"

namespace ssd {

// Every call needs the lock, as does any use of the planner or of a reply in the batch. It is
// released while a step runs.
class DraftRunner {
public:
  using Lock = std::unique_lock<std::mutex>;

  // `batch` must not change while the thread runs.
  DraftRunner(const std::vector<Speculation*>& batch, const Planner& planner, Clock& clock)
      : batch_(batch), planner_(planner), clock_(clock) {}
  DraftRunner(const DraftRunner&) = delete;
  DraftRunner& operator=(const DraftRunner&) = delete;
  ~DraftRunner();

  Lock lock() { return Lock(mutex_); }

  // Whether a failure may have left the draft's cache in any state, since the last call.
  bool take_damage() { return std::exchange(damaged_, false); }
  void set_threads(PassThreads threads) { threads_ = threads; }
  void start_thread();
  // Abandons the step in progress, unless that only reads a text and `finish_reading` is set.
  void end_thread(Lock& lock, bool finish_reading = false);

  // These two give the thread its work, and return at once.
  void read_prompts() { enter(Phase::ReadingPrompts); }
  void prepare_outcomes() { enter(Phase::Verifying); }
  // Runs steps for as long as they are worth the target's wait.
  void draft_proposals(Lock& lock);
  // These two are not for while the thread runs. See SteppedDrafter for the second.
  void read_prompts_now(Lock& lock);
  Guesses review(Speculation& reply, int length);

  // Call when the trees have advanced. Returns the passes since the last time.
  std::vector<Pass> end_round();

private:
  enum class Phase : std::uint8_t { BetweenRounds, ReadingPrompts, TargetWaits, Verifying };
  // One reply's share of a step.
  struct Part {
    Speculation* reply;
    Tokens text;
    std::vector<Path> paths; // none if the step only reads this text; it is then the only part
    Guesses guesses;
    std::string failure;

    [[nodiscard]] std::optional<Tokens> from_root(Tokens path) const;
  };
  using Step = std::vector<Part>;

  static Part part_for(Speculation& reply, Tokens text, std::vector<Path> paths);
  static bool guess(Step& step, const Interrupt& interrupt);
  Step next_step();
  [[nodiscard]] bool only_reads() const;
  void run_steps(Lock& lock);
  void run_step(Lock& lock);
  void fail_all(const std::exception& error);
  void serve();
  void enter(Phase phase);

  const std::vector<Speculation*>& batch_;
  const Planner& planner_;
  Clock& clock_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Phase phase_ = Phase::BetweenRounds;
  PassThreads threads_;
  Step in_flight_;
  std::atomic<bool> outdated_{false}; // none of that step's guesses can be used any more
  std::vector<Pass> passes_;
  bool damaged_ = false;

  bool has_work_ = false;
  bool stopping_ = false;
  bool serving_ = false;
  std::thread thread_;
};

} // namespace ssd
