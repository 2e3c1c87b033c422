// Measures what passes cost, and decides for each round how the cores are shared, whether the draft
// runs, and what time is worth.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "decode/speculation/planner.h"
#include "decode/tuning/cost_curve.h"

namespace ssd {

enum class Drafting : std::uint8_t {
  Off,
  Review, // the draft only shows how it would have done on the latest tokens
  On
};
inline constexpr int kReviewLength = 24;

struct RoundSettings {
  Layout layout;
  Drafting drafting = Drafting::Off;
  Prices prices;
};

struct DraftState {
  bool usable;
  int backlog; // tokens of the text that it has not read
  Agreement agreement;
  double hit_rate;
};

class Tuner {
public:
  // `draft_size` is the draft's parameters over the target's.
  Tuner(double draft_size, const ModelLimits& target) : draft_size_(draft_size) {
    costs_[target_measured_in_].target = CostCurve(1, target.experts_used);
  }

  // `room` is the most tokens that the reply may still take.
  RoundSettings plan(const Request& request, const DraftState& draft, int room);
  // The passes made under the last plan.
  void observe(std::span<const Pass> passes);

private:
  struct Costs {
    CostCurve target;
    CostCurve draft;
    double used_at = 0; // in seconds of decoding
  };
  struct Choice {
    Layout layout;
    bool drafts = false;
    double tokens_per_second = 0;
    double round_seconds = 0;
  };

  void guess_unmeasured(const Layout& layout);
  Choice choose(std::span<const Layout> layouts, const DraftState& draft, bool repays_reading);
  [[nodiscard]] Choice predict(const Layout& layout, bool drafts, const DraftState& draft) const;
  [[nodiscard]] bool is_due_a_trial(const Choice& choice, const Choice& best) const;
  [[nodiscard]] Prices prices() const;

  double draft_size_;
  std::map<Layout, Costs> costs_;
  Layout target_measured_in_; // most lately, like the next
  std::optional<Layout> draft_measured_in_;
  Choice current_;
  bool speculating_ = false;
  MovingAverage tokens_per_pass_{1.3, 6, 0.95}; // in the time of a pass over one token
  double seconds_ = 0;
  double tried_at_ = 0;
  double drafted_at_ = 0;
  int tokens_without_draft_ = 0;
};

} // namespace ssd
