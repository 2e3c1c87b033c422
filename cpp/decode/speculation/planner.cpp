#include "decode/speculation/planner.h"

#include <algorithm>

namespace ssd {
namespace {

// Less likely nodes are left out even where they add no time, because they still cost energy and
// memory bandwidth.
constexpr double kLeastReach = 0.005;
constexpr double kLeastStepReach = 0.1; // of all the nodes of a step together
constexpr int kMostNodes = 256;
constexpr int kRanksThatCount = 4;

// How many of the first items to take, so that their gains most exceed the price of that many.
int most_profitable(std::span<const double> gains, std::span<const double> prices, int fewest) {
  int best = std::min(fewest, length_of(gains));
  double profit = 0;
  for (int count = best + 1; count <= length_of(gains); ++count) {
    profit += gains[count - 1] - (prices[count] - prices[count - 1]);
    if (profit > 0) {
      best = count;
      profit = 0;
    }
  }
  return best;
}

} // namespace

std::vector<RankedNode> Planner::proposal(int fewest) {
  std::vector<RankedNode> nodes = candidates();
  nodes.resize(std::min(length_of(nodes), 1 + std::max(fewest, paying_count(nodes))));
  return nodes;
}

std::vector<Path> Planner::step_for_proposal(bool needed) {
  const std::vector<RankedNode> nodes = candidates();
  // A new token either lengthens the proposal or displaces its worst.
  const int count = paying_count(nodes);
  double price = count > 0 ? nodes[count].reach : 1;
  if (count < options_.lookahead) {
    price = std::min(price, prices_.verifying[count + 1] - prices_.verifying[count]);
  }

  std::vector<Path> paths;
  std::vector<double> gains;
  for (const RankedNode& ranked : nodes) {
    const int depth = length_of(ranked.path);
    const bool has_room =
        depth < options_.lookahead && length_of(tree_.text()) + depth + 1 < limits_.reply;
    if (has_room && awaits_guess(ranked) && length_of(paths) < kWidestStep) {
      paths.push_back(ranked.path);
      gains.push_back(gain_from_guess(ranked, price));
    }
  }
  paths.resize(most_profitable(gains, prices_.drafting, needed && !tree_.root().drafted ? 1 : 0));
  return paths;
}

std::vector<Path> Planner::step_for_outcomes() {
  const double price = (prices_.verifying[4] - prices_.verifying[1]) / 3;
  const auto may_be_used = [&](const RankedNode& parent, const RankedNode& child) {
    if (child.reach < kLeastReach || vocabulary_.ends_turn(child.node->token)) {
      return false;
    }
    if (parent.node->sent) {
      return child.node->sent || child.rank < parent.node->fan_out;
    }
    return child.reach_after_outcome > price && fits_proposal(child, child.depth_after_outcome);
  };

  // A wide step leaves less time for deeper ones, so its width is that of the most reach a second.
  std::vector<Path> paths;
  double reach = 0;
  double best_yield = 0;
  int best_width = 0;
  for (RankedNode& ranked : tree_.likeliest(kMostNodes, may_be_used)) {
    if (awaits_guess(ranked) && length_of(paths) < kWidestStep) {
      paths.push_back(std::move(ranked.path));
      reach += ranked.reach;
      if (const double yield = reach / prices_.drafting[paths.size()]; yield > best_yield) {
        best_yield = yield;
        best_width = length_of(paths);
      }
    }
  }
  paths.resize(reach < kLeastStepReach ? 0 : best_width);
  return paths;
}

std::vector<RankedNode> Planner::candidates() {
  return tree_.likeliest(options_.lookahead, [&](const RankedNode& /*parent*/,
                                                 const RankedNode& child) {
    const int depth = length_of(child.path);
    return fits_proposal(child, depth) && (child.reach >= kLeastReach || depth + child.rank == 1);
  });
}

int Planner::paying_count(std::span<const RankedNode> candidates) const {
  std::vector<double> gains;
  for (const RankedNode& ranked : candidates.subspan(1)) {
    gains.push_back(ranked.reach);
  }
  return most_profitable(gains, prices_.verifying, 0);
}

// The profit that a guess after this node is expected to add, beyond that of its instant guesses.
double Planner::gain_from_guess(const RankedNode& ranked, double price) const {
  const auto profit = [&](double probability) {
    return std::max(0.0, ranked.reach * probability - price);
  };
  const double known =
      ranked.node->children.empty() ? 0 : ranked.node->children.front().probability;
  double gain = -profit(known);
  for (AcceptanceEstimate guess : {acceptance_.when_sure(), acceptance_.when_in_doubt()}) {
    guess.rate = std::max(guess.rate, known);
    for (int rank = 0; rank < std::min(options_.tree_width, kRanksThatCount); ++rank) {
      gain += profit(guess.hits(rank)) / 2;
    }
  }
  return gain;
}

// The reply must have room for the target's own token after the accepted ones. An end-of-turn token
// is never proposed, because the target's pick at its position already ends the reply.
bool Planner::fits_proposal(const RankedNode& ranked, int depth) const {
  return depth <= options_.lookahead && ranked.rank < options_.tree_width &&
         length_of(tree_.text()) + length_of(ranked.path) < limits_.reply &&
         !vocabulary_.ends_turn(ranked.node->token);
}

bool Planner::awaits_guess(const RankedNode& ranked) const {
  const int length = length_of(tree_.text()) + length_of(ranked.path);
  return !ranked.node->drafted && length_of(ranked.path) <= kMaxDepth &&
         length < std::min(limits_.reply, limits_.draft);
}

} // namespace ssd
