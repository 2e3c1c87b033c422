// The speculation cache: the outcomes of the verification in progress for which the draft prepares
// a next proposal. Its entries are the nodes of the guess tree below the proposal, so when the
// tree's root moves to the real outcome, that is the look-up.
#pragma once

#include <cstdint>
#include <span>

#include "decode/speculation/guess_tree.h"

namespace ssd {

class SpeculationCache {
public:
  SpeculationCache(const GuessTree& tree, const SpeculationOptions& options,
                   DraftStatistics& statistics)
      : tree_(tree), options_(options), statistics_(statistics) {}

  // Chooses the outcomes of this proposal that the draft's next steps will prepare.
  void choose_outcomes(std::span<const RankedNode> proposal);
  // Whether the draft has already guessed what follows the last outcome.
  [[nodiscard]] bool hit() const { return tree_.root().drafted; }
  // Counts that hit or miss, if outcomes were chosen for the last verification.
  void count();

  [[nodiscard]] std::int64_t hits() const { return hits_; }
  [[nodiscard]] std::int64_t misses() const { return misses_; }
  [[nodiscard]] int misses_in_a_row() const { return misses_in_a_row_; }

private:
  const GuessTree& tree_;
  const SpeculationOptions& options_;
  DraftStatistics& statistics_;
  bool outcomes_chosen_ = false;
  std::int64_t hits_ = 0;
  std::int64_t misses_ = 0;
  int misses_in_a_row_ = 0;
};

} // namespace ssd
