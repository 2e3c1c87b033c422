// Decides what to verify and what to draft. Work is done where the tokens that it is expected to
// bring exceed its price, and the replies of a round compete for the same passes.
#pragma once

#include <vector>

#include "decode/speculation/speculation.h"
#include "decode/tuning/prices.h"

namespace ssd {

// Each result has an entry for each reply of the round, in order.
class Planner {
public:
  // The proposals may hold `most_proposed` tokens together.
  void begin_round(Speculations replies, int most_proposed, const Prices& prices,
                   const AcceptanceEstimate& acceptance);
  void end_batch() { replies_.clear(); }
  [[nodiscard]] Speculations replies() const { return replies_; }

  // The root, then the nodes that pay for their verification.
  [[nodiscard]] std::vector<std::vector<RankedNode>> proposals() const;
  // The nodes at which a step of the draft would improve the proposals by more than the target's
  // wait costs.
  [[nodiscard]] std::vector<std::vector<Path>> step_for_proposals() const;
  // The nodes for a step that fills the speculation cache, while the target verifies.
  [[nodiscard]] std::vector<std::vector<Path>> step_for_outcomes() const;

private:
  // A node's claim to a column of a pass.
  struct Bid {
    int reply;
    const RankedNode* ranked;
    double gain;
    bool is_needed = false; // it is taken even at a loss
    int place = 0;          // before they were ranked
  };
  using Nodes = std::vector<std::vector<RankedNode>>;

  static void rank(std::vector<Bid>& bids, int most);
  static void keep_profitable(std::vector<Bid>& bids, std::span<const double> prices);
  [[nodiscard]] double worth_of(const Node& node, const Speculation& reply) const;
  [[nodiscard]] Nodes candidates() const;
  [[nodiscard]] std::vector<Bid> paying(const Nodes& candidates) const;
  [[nodiscard]] std::vector<std::vector<Path>> paths_of(std::span<const Bid> bids) const;

  std::vector<Speculation*> replies_;
  int most_proposed_ = 0;
  Prices prices_;
  // A token costs the first in a pass with no proposal, and the second at best.
  double plain_price_ = 1;
  double least_price_ = 1;
  AcceptanceEstimate acceptance_{};
};

} // namespace ssd
