#include "decode/speculation/planner.h"

#include <algorithm>
#include <tuple>

namespace ssd {
namespace {

constexpr double kLeastStepReach = 0.1; // of all the nodes of a step together
// Where the instant drafts are wrong, the stepped one is right at this share of its usual rate.
constexpr double kRateAfterAMiss = 0.85;
// Without it, a pass longer than the one that seems best would never be tried and timed.
constexpr double kOptimism = 1.4;

} // namespace

void Planner::begin_round(Speculations replies, int most_proposed, const Prices& prices,
                          const AcceptanceEstimate& acceptance) {
  replies_.assign(replies.begin(), replies.end());
  most_proposed_ = most_proposed;
  prices_ = prices;
  acceptance_ = acceptance;
  const int columns = std::max(1, length_of(replies));
  plain_price_ = least_price_ = prices.verifying[0] / columns;
  for (int proposed = 1; proposed <= most_proposed; ++proposed) {
    least_price_ = std::min(least_price_, prices.verifying[proposed] / (columns + proposed));
  }
}

// A node that is accepted brings the token after it a round sooner. That saves little if the token
// has been guessed already, a step if the draft would guess it, and a whole pass too if not.
double Planner::worth_of(const Node& node, const Speculation& reply) const {
  const double known = node.children.empty() ? 0 : node.children.front().probability;
  const double by_a_step = reply.drafts && !node.drafted ? acceptance_.rate * kRateAfterAMiss : 0;
  const double guessed = known + (1 - known) * by_a_step;
  const double step = reply.drafts ? prices_.drafting[1] / length_of(replies_) : 0;
  return guessed * least_price_ * kOptimism + (1 - guessed) * plain_price_ + (1 - known) * step;
}

std::vector<std::vector<RankedNode>> Planner::proposals() const {
  Nodes nodes = candidates();
  const std::vector<Bid> bids = paying(nodes);
  for (int reply = 0; reply < length_of(nodes); ++reply) {
    nodes[reply].resize(1 + std::ranges::count(bids, reply, &Bid::reply));
  }
  return nodes;
}

std::vector<std::vector<Path>> Planner::step_for_proposals() const {
  const Nodes nodes = candidates();
  // A new token either lengthens the proposals or displaces their worst.
  const std::vector<Bid> proposed = paying(nodes);
  const int count = length_of(proposed);
  double usual_price = count > 0 ? proposed.back().gain : 1;
  if (count < most_proposed_) {
    usual_price = std::min(usual_price, prices_.verifying[count + 1] - prices_.verifying[count]);
  }

  std::vector<Bid> bids;
  for (int index = 0; index < length_of(replies_); ++index) {
    const Speculation& reply = *replies_[index];
    if (reply.wait == Wait::No || !reply.can_draft() || reply.cancelled()) {
      continue;
    }
    const auto own = std::ranges::count(proposed, index, &Bid::reply);
    const bool is_full = own == reply.request.speculation.lookahead;
    const double price = is_full ? nodes[index][own].reach : usual_price;
    for (const RankedNode& ranked : nodes[index]) {
      if (reply.candidates.could_grow(ranked)) {
        bids.push_back({.reply = index,
                        .ranked = &ranked,
                        .gain = reply.candidates.gain_from_guess(ranked, price, acceptance_),
                        .is_needed = reply.wait == Wait::AtLeastOneStep && ranked.path.empty()});
      }
    }
  }
  rank(bids, kWidestStep);
  keep_profitable(bids, prices_.drafting);
  return paths_of(bids);
}

std::vector<std::vector<Path>> Planner::step_for_outcomes() const {
  const double price = (prices_.verifying[4] - prices_.verifying[1]) / 3;
  Nodes nodes(replies_.size());
  std::vector<Bid> bids;
  for (int index = 0; index < length_of(replies_); ++index) {
    if (Speculation& reply = *replies_[index];
        reply.drafts && reply.can_draft() && !reply.cancelled()) {
      nodes[index] = reply.candidates.for_outcomes(price);
    }
    for (const RankedNode& ranked : nodes[index]) {
      bids.push_back({.reply = index, .ranked = &ranked, .gain = ranked.reach});
    }
  }
  rank(bids, kWidestStep);

  // A wide step leaves less time for deeper ones, so its width is that of the most reach a second.
  double reach = 0;
  double best_yield = 0;
  int best_width = 0;
  for (int width = 1; width <= length_of(bids); ++width) {
    reach += bids[width - 1].gain;
    if (const double yield = reach / prices_.drafting[width]; yield > best_yield) {
      best_yield = yield;
      best_width = width;
    }
  }
  return paths_of(std::span(bids).first(reach < kLeastStepReach ? 0 : best_width));
}

// Keeps the likeliest. Ties keep their order, so that a node stays after its parent.
void Planner::rank(std::vector<Bid>& bids, int most) {
  for (int place = 0; Bid& bid : bids) {
    bid.place = place++;
  }
  std::ranges::sort(bids, std::greater(), [](const Bid& bid) {
    return std::tuple(bid.is_needed, bid.ranked->reach, -bid.place);
  });
  bids.resize(std::min(length_of(bids), most));
}

// Keeps as many of the first as make their gains most exceed the price of that many.
void Planner::keep_profitable(std::vector<Bid>& bids, std::span<const double> prices) {
  int best = 0;
  double profit = 0;
  for (int count = 1; count <= length_of(bids); ++count) {
    profit += bids[count - 1].gain - (prices[count] - prices[count - 1]);
    if (profit > 0 || bids[count - 1].is_needed) {
      best = count;
      profit = 0;
    }
  }
  bids.resize(best);
}

Planner::Nodes Planner::candidates() const {
  Nodes nodes;
  for (Speculation* reply : replies_) {
    nodes.push_back(reply->candidates.for_proposal());
    nodes.back().resize(std::min(length_of(nodes.back()), 1 + reply->most));
  }
  return nodes;
}

std::vector<Planner::Bid> Planner::paying(const Nodes& candidates) const {
  std::vector<Bid> bids;
  for (int reply = 0; reply < length_of(candidates); ++reply) {
    for (int index = 1; index < length_of(candidates[reply]); ++index) {
      const RankedNode& ranked = candidates[reply][index];
      bids.push_back({.reply = reply,
                      .ranked = &ranked,
                      .gain = ranked.reach * worth_of(*ranked.node, *replies_[reply]),
                      .is_needed = index <= replies_[reply]->fewest});
    }
  }
  rank(bids, most_proposed_);
  keep_profitable(bids, prices_.verifying);
  return bids;
}

std::vector<std::vector<Path>> Planner::paths_of(std::span<const Bid> bids) const {
  std::vector<std::vector<Path>> paths(replies_.size());
  for (const Bid& bid : bids) {
    paths[bid.reply].push_back(bid.ranked->path);
  }
  return paths;
}

} // namespace ssd
