// Decides what to verify and what to draft. Work is done where the tokens that it is expected to
// bring exceed its price.
#pragma once

#include <vector>

#include "decode/speculation/guess_tree.h"
#include "decode/tuning/prices.h"

namespace ssd {

// The longest that the text may get.
struct LengthLimits {
  int reply;
  int draft; // for the stepped draft to follow it
};

class Planner {
public:
  Planner(GuessTree& tree, const SpeculationOptions& options, const Vocabulary& vocabulary,
          LengthLimits limits)
      : tree_(tree), options_(options), vocabulary_(vocabulary), limits_(limits) {}

  void set_estimates(const Prices& prices, const AcceptanceEstimate& acceptance) {
    prices_ = prices;
    acceptance_ = acceptance;
  }

  // The root, then the nodes that pay for their verification: at least `fewest`, if there are any.
  std::vector<RankedNode> proposal(int fewest);
  // The nodes at which a step of the draft would improve the proposal by more than the target's
  // wait costs. If `needed`, there is a step whenever the root has not been drafted.
  std::vector<Path> step_for_proposal(bool needed);
  // The nodes for a step that fills the speculation cache, while the target verifies.
  std::vector<Path> step_for_outcomes();

private:
  std::vector<RankedNode> candidates();
  [[nodiscard]] int paying_count(std::span<const RankedNode> candidates) const;
  [[nodiscard]] double gain_from_guess(const RankedNode& ranked, double price) const;
  [[nodiscard]] bool fits_proposal(const RankedNode& ranked, int depth) const;
  [[nodiscard]] bool awaits_guess(const RankedNode& ranked) const;

  GuessTree& tree_;
  const SpeculationOptions& options_;
  const Vocabulary& vocabulary_;
  LengthLimits limits_;
  Prices prices_;
  AcceptanceEstimate acceptance_{};
};

} // namespace ssd
