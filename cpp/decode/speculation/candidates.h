// The nodes of one reply's guess tree that could be verified or drafted, and what each would bring.
#pragma once

#include <vector>

#include "decode/speculation/guess_tree.h"

namespace ssd {

// The longest that the text may get.
struct LengthLimits {
  int reply;
  int draft;             // for the stepped draft to follow it
  int depth = kMaxDepth; // It can be asked for a guess only after paths this long.
};

class Candidates {
public:
  Candidates(GuessTree& tree, const SpeculationOptions& options, const Vocabulary& vocabulary,
             LengthLimits limits)
      : tree_(tree), options_(options), vocabulary_(vocabulary), limits_(limits) {}

  // The root, then the nodes that a proposal could hold, by falling reach.
  std::vector<RankedNode> for_proposal();
  // Whether a guess after one of those could lengthen the proposal.
  [[nodiscard]] bool could_grow(const RankedNode& ranked) const;
  // The profit that it is expected to add, beyond that of the node's instant guesses, if a token
  // of the proposal costs `price`.
  [[nodiscard]] double gain_from_guess(const RankedNode& ranked, double price,
                                       const AcceptanceEstimate& acceptance) const;
  // The nodes whose guesses would fill the speculation cache, by falling reach.
  std::vector<RankedNode> for_outcomes(double price);

private:
  [[nodiscard]] bool fits_proposal(const RankedNode& ranked, int depth) const;
  [[nodiscard]] bool awaits_guess(const RankedNode& ranked) const;

  GuessTree& tree_;
  const SpeculationOptions& options_;
  const Vocabulary& vocabulary_;
  LengthLimits limits_;
};

} // namespace ssd
