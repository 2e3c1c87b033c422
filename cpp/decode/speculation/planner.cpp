#include "decode/speculation/planner.h"

#include <algorithm>

namespace ssd {
namespace {

// Even where a pass takes no longer for it, a long shot costs energy and memory bandwidth.
constexpr double kLeastReach = 0.015;
constexpr double kLeastStepReach = 0.1; // of all that a step could guess
constexpr int kMostPlaces = 256;
constexpr int kRanksThatCount = 4;
// Late in a round, the draft's time brings about this share of what it brings now.
constexpr double kLaterYield = 0.5;

// The number of items, from the first, whose gains most exceed the price of that many.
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
  std::vector<RankedNode> places = candidates();
  places.resize(std::min(length_of(places), 1 + std::max(fewest, paying_count(places))));
  return places;
}

std::vector<Path> Planner::step_for_proposal(bool needed) {
  const std::vector<RankedNode> places = candidates();
  // A new token either lengthens the proposal or displaces its worst.
  const int count = paying_count(places);
  double price = count > 0 ? places[count].reach : 1;
  if (count < options_.lookahead) {
    price = std::min(price, prices_.verifying[count + 1] - prices_.verifying[count]);
  }

  std::vector<Path> paths;
  std::vector<double> gains;
  for (const RankedNode& place : places) {
    const int depth = length_of(place.path);
    const bool has_room =
        depth < options_.lookahead && length_of(tree_.text()) + depth + 1 < horizon_.reply;
    if (has_room && awaits_guess(place) && length_of(paths) < kWidestStep) {
      paths.push_back(place.path);
      gains.push_back(gain_from_guess(place, price));
    }
  }
  paths.resize(most_profitable(gains, prices_.drafting, needed && !tree_.root().drafted() ? 1 : 0));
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

  std::vector<Path> paths;
  std::vector<double> gains;
  double reach = 0;
  double best_yield = 0;
  for (RankedNode& place : tree_.likeliest(kMostPlaces, may_be_used)) {
    if (awaits_guess(place) && length_of(paths) < kWidestStep) {
      paths.push_back(std::move(place.path));
      gains.push_back(place.reach);
      reach += place.reach;
      best_yield = std::max(best_yield, reach / prices_.drafting[paths.size()]);
    }
  }
  // The draft's time is free here, but a wide step now leaves less of it for deeper ones.
  for (double& gain : gains) {
    gain /= kLaterYield * best_yield;
  }
  paths.resize(reach < kLeastStepReach ? 0 : most_profitable(gains, prices_.drafting, 1));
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
  for (const RankedNode& place : candidates.subspan(1)) {
    gains.push_back(place.reach);
  }
  return most_profitable(gains, prices_.verifying, 0);
}

// What the draft's tokens after this place would add to the proposal, beyond what the lookup's
// does.
double Planner::gain_from_guess(const RankedNode& place, double price) const {
  const auto profit = [&](double probability) {
    return std::max(0.0, place.reach * probability - price);
  };
  const double known = place.node->children.empty() ? 0 : place.node->children.front().probability;
  double gain = -profit(known);
  for (Agreement guess : {agreement_.when_sure(), agreement_.when_in_doubt()}) {
    guess.acceptance = std::max(guess.acceptance, known);
    for (int rank = 0; rank < std::min(options_.tree_width, kRanksThatCount); ++rank) {
      gain += profit(guess.hits(rank)) / 2;
    }
  }
  return gain;
}

// A round yields one token more than it accepts, and the reply must have room for that one. The end
// of the turn is never sent: the target's pick at that position says as much.
bool Planner::fits_proposal(const RankedNode& place, int depth) const {
  return depth <= options_.lookahead && place.rank < options_.tree_width &&
         length_of(tree_.text()) + length_of(place.path) < horizon_.reply &&
         !vocabulary_.ends_turn(place.node->token);
}

bool Planner::awaits_guess(const RankedNode& place) const {
  const int length = length_of(tree_.text()) + length_of(place.path);
  return !place.node->drafted() && length_of(place.path) <= kMaxDepth &&
         length < std::min(horizon_.reply, horizon_.draft);
}

} // namespace ssd
