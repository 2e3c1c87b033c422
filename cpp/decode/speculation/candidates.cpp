#include "decode/speculation/candidates.h"

#include <algorithm>

namespace ssd {
namespace {

// Less likely nodes are left out even where they add no time, because they still cost energy and
// memory bandwidth.
constexpr double kLeastReach = 0.005;
constexpr int kMostNodes = 256;
constexpr int kRanksThatCount = 4;

} // namespace

std::vector<RankedNode> Candidates::for_proposal() {
  return tree_.likeliest(options_.lookahead, [&](const RankedNode& /*parent*/,
                                                 const RankedNode& child) {
    const int depth = length_of(child.path);
    return fits_proposal(child, depth) && (child.reach >= kLeastReach || depth + child.rank == 1);
  });
}

bool Candidates::could_grow(const RankedNode& ranked) const {
  const int depth = length_of(ranked.path);
  return depth < options_.lookahead && length_of(tree_.text()) + depth + 1 < limits_.reply &&
         awaits_guess(ranked);
}

double Candidates::gain_from_guess(const RankedNode& ranked, double price,
                                   const AcceptanceEstimate& acceptance) const {
  const auto profit = [&](double probability) {
    return std::max(0.0, ranked.reach * probability - price);
  };
  const double known =
      ranked.node->children.empty() ? 0 : ranked.node->children.front().probability;
  double gain = -profit(known);
  for (AcceptanceEstimate guess : {acceptance.when_sure(), acceptance.when_in_doubt()}) {
    guess.rate = std::max(guess.rate, known);
    for (int rank = 0; rank < std::min(options_.tree_width, kRanksThatCount); ++rank) {
      gain += profit(guess.hits(rank)) / 2;
    }
  }
  return gain;
}

std::vector<RankedNode> Candidates::for_outcomes(double price) {
  const auto may_be_used = [&](const RankedNode& parent, const RankedNode& child) {
    if (child.reach < kLeastReach || vocabulary_.ends_turn(child.node->token)) {
      return false;
    }
    if (parent.node->sent) {
      return child.node->sent || child.rank < parent.node->fan_out;
    }
    return child.reach_after_outcome > price && fits_proposal(child, child.depth_after_outcome);
  };
  std::vector<RankedNode> nodes = tree_.likeliest(kMostNodes, may_be_used);
  std::erase_if(nodes, [&](const RankedNode& ranked) { return !awaits_guess(ranked); });
  return nodes;
}

// The reply must have room for the target's own token after the accepted ones. An end-of-turn token
// is never proposed, because the target's pick at its position already ends the reply.
bool Candidates::fits_proposal(const RankedNode& ranked, int depth) const {
  return depth <= options_.lookahead && ranked.rank < options_.tree_width &&
         length_of(tree_.text()) + length_of(ranked.path) < limits_.reply &&
         !vocabulary_.ends_turn(ranked.node->token);
}

bool Candidates::awaits_guess(const RankedNode& ranked) const {
  const int length = length_of(tree_.text()) + length_of(ranked.path);
  return !ranked.node->drafted && length_of(ranked.path) <= limits_.depth &&
         length < std::min(limits_.reply, limits_.draft);
}

} // namespace ssd
