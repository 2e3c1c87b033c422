// Where proposals come from: the lookup, and the draft, which works either while the target waits
// or on a thread of its own while the target verifies.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "decode/clock.h"
#include "decode/drafter.h"
#include "decode/tuner.h"

namespace ssd {

// The paths to the nodes of a tree. The first is the root's, which is empty.
using Proposal = std::vector<Path>;

// What outlasts a reply.
struct Experience {
  Calibration calibration;
  Average hit_rate{0.8, 8, 0.95};
};

// Serves one reply, and is called from the target's thread.
class Speculator {
public:
  struct Setting {
    const Request& request;
    int end; // the length of text at which the reply must stop
    const Vocabulary& vocabulary;
    Clock& clock;
    const Interrupt& cancelled;
  };
  // `drafter` may be null. It is not free for others until finish().
  Speculator(const Setting& setting, Drafter* drafter, Experience& experience);
  Speculator(const Speculator&) = delete;
  Speculator& operator=(const Speculator&) = delete;
  ~Speculator() { end_thread(Ending::AtOnce); }

  void read_prompt_meanwhile();
  DraftState draft_state();

  Proposal speculate(const Plan& plan);
  std::optional<Guess> guess_after(Tokens path);
  // Takes what the target said, and returns the draft's passes since the last time.
  std::vector<Pass> advance(Tokens outcome);

  void finish(Summary& summary);

private:
  using Lock = std::unique_lock<std::mutex>;
  enum class Phase : std::uint8_t { BetweenRounds, ReadingPrompt, Waiting, Verifying };
  enum class Ending : std::uint8_t { AtOnce, AfterReading };
  struct Step {
    std::vector<Token> text;
    std::vector<Path> paths; // none when it only reads the text
  };

  bool missed_cache();
  void draft_now(Lock& lock);
  void review();

  [[nodiscard]] bool can_draft() const;
  [[nodiscard]] bool far_behind() const;
  std::optional<Step> next_step();
  void run(const Step& step, Lock& lock);
  [[nodiscard]] std::optional<Tokens> from_root(const Step& step, Tokens path) const;

  void start_thread();
  void serve();
  void enter(Phase phase);
  void end_thread(Ending ending);

  const Setting setting_;
  const Strategy& strategy_;
  Drafter* const drafter_;

  std::mutex mutex_; // for all below
  std::condition_variable changed_;
  Experience& experience_;
  GuessTree tree_;
  Planner planner_;
  Layout layout_;
  Phase phase_ = Phase::BetweenRounds;
  bool guess_needed_ = false;     // for the proposal in the making, whatever it costs
  bool outcome_prepared_ = false; // the draft had the last verification in which to guess it
  int misses_in_a_row_ = 0;
  int tokens_read_;
  const Step* in_flight_ = nullptr;
  std::atomic<bool> outdated_{false}; // that step
  std::vector<Pass> passes_;
  std::int64_t hits_ = 0;
  std::int64_t misses_ = 0;
  std::string failure_;

  bool has_news_ = false;
  bool stopping_ = false;
  bool serving_ = false;
  std::thread thread_;
};

} // namespace ssd
