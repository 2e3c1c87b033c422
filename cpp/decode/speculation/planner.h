// What to verify and what to draft. Time is priced in the tokens that it would otherwise bring, and
// work is done where the tokens expected of it exceed that price.
#pragma once

#include <array>
#include <vector>

#include "decode/speculation/guess_tree.h"

namespace ssd {

inline constexpr int kWidestStep = 16; // guesses in one pass of the draft

struct Prices {
  std::array<double, 1 + kMaxLookahead> verifying{}; // by the tokens proposed
  std::array<double, 1 + kWidestStep> drafting{};    // by the guesses made
};

// Lengths of text.
struct Horizon {
  int reply; // at which it must stop
  int draft; // that the draft can read
};

class Planner {
public:
  Planner(GuessTree& tree, const SpeculationOptions& options, const Vocabulary& vocabulary,
          Horizon horizon)
      : tree_(tree), options_(options), vocabulary_(vocabulary), horizon_(horizon) {}

  void set_terms(const Prices& prices, const Agreement& agreement) {
    prices_ = prices;
    agreement_ = agreement;
  }

  // The root, then the nodes that pay for their verification: at least `fewest`, if there are any.
  std::vector<RankedNode> proposal(int fewest);
  // Where guesses would improve the proposal by more than the wait for them costs. If `needed`,
  // there is a step whenever the root has no guess.
  std::vector<Path> step_for_proposal(bool needed);
  // Where to guess while the target verifies.
  std::vector<Path> step_for_outcomes();

private:
  std::vector<RankedNode> candidates();
  [[nodiscard]] int paying_count(std::span<const RankedNode> candidates) const;
  [[nodiscard]] double gain_from_guess(const RankedNode& place, double price) const;
  [[nodiscard]] bool fits_proposal(const RankedNode& place, int depth) const;
  [[nodiscard]] bool awaits_guess(const RankedNode& place) const;

  GuessTree& tree_;
  const SpeculationOptions& options_;
  const Vocabulary& vocabulary_;
  Horizon horizon_;
  Prices prices_;
  Agreement agreement_{};
};

} // namespace ssd
