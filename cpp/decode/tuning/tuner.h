// Measures what passes cost. For each round it decides how the models share the cores, whether the
// draft runs, and how many tokens a second of time is worth.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "decode/tuning/calibration.h"
#include "decode/tuning/cost_curve.h"
#include "decode/tuning/prices.h"

namespace ssd {

enum class Drafting : std::uint8_t {
  Off,
  Review, // the idle draft is scored on the latest tokens, to see whether it should run again
  On
};
inline constexpr int kReviewLength = 24;

struct RoundSettings {
  Layout layout;
  Drafting drafting = Drafting::Off;
  Prices prices;
};

struct Backlog {
  int tokens;      // of a reply's text, that the draft has not read
  int tokens_left; // the most that the reply may still take
};

struct DraftState {
  bool usable;
  Backlog backlog;
  AcceptanceEstimate acceptance;
  double hit_rate;
  int tokens_per_step = 1;
};

class Tuner {
public:
  // `draft_size` is the draft's parameters over the target's.
  Tuner(double draft_size, const ModelLimits& target) : draft_size_(draft_size) {
    costs_[target_measured_in_].target = CostCurve::of_target(target.experts_used);
  }

  // For a round of that many replies, in the mode and layouts of `request`.
  RoundSettings next_round(const Request& request, int replies, const DraftState& draft);
  [[nodiscard]] bool repays_reading(const Backlog& backlog) const;
  // Takes the passes of that round, and the target's Model::held_size after it.
  void observe(std::span<const Pass> passes, std::optional<int> held_size);

private:
  struct Costs {
    CostCurve target;
    CostCurve draft;
    double used_at = 0; // in seconds of decoding
  };
  struct TokensPerPass {
    MovingAverage mean{1.3, 6, 0.95};
  };
  struct Choice {
    Layout layout;
    bool drafts = false;
    double tokens_per_second = 0;
    double round_seconds = 0;
  };

  Choice fixed_choice(const ThreadLayouts& threads, const DraftState& draft);
  void guess_unmeasured(const Layout& layout);
  Choice choose(std::span<const Layout> layouts, const DraftState& draft);
  [[nodiscard]] Choice predict(const Layout& layout, bool drafts, const DraftState& draft) const;
  [[nodiscard]] bool is_due_a_trial(const Choice& choice, const Choice& best) const;
  [[nodiscard]] Prices prices() const;
  [[nodiscard]] double verifying_seconds(const CostCurve& target, int tokens) const;

  double draft_size_;
  std::map<Layout, Costs> costs_;
  Layout target_measured_in_; // the layouts in which each model was last timed
  std::optional<Layout> draft_measured_in_;
  Choice current_;
  std::optional<Layout> best_layout_;
  std::optional<Layout> overtaken_; // the best before that, until it has had a second chance
  std::optional<int> held_size_;
  bool speculating_ = false;
  int replies_ = 1;
  // By the number of replies: what each makes in the time of a pass with no proposals.
  std::array<TokensPerPass, 1 + kMaxReplies> tokens_per_pass_;
  double seconds_ = 0;
  double tried_at_ = 0;
  double drafted_at_ = 0;
  int tokens_without_draft_ = 0;
};

} // namespace ssd
