#include "decode/speculation/fan_out.h"

#include <algorithm>
#include <cmath>

namespace ssd {
namespace {

// The probability that the verification ends at a node with the next token not yet provided for.
double likelihood_of_next(const RankedNode& place, int sent, const Agreement& agreement) {
  const Node& node = *place.node;
  double rest = 1;
  int rank = 0;
  for (const Node& child : node.children) {
    if (child.sent) {
      rest -= child.probability;
    } else if (node.drafted() && rank++ == node.fan_out) {
      return place.reach * child.probability;
    }
  }
  const double share = agreement.hits(sent + node.fan_out) / agreement.misses(sent);
  return node.drafted() ? 0 : place.reach * rest * share;
}

} // namespace

void fan_out(std::span<const RankedNode> proposal, FanOut kind, int branches,
             const Agreement& agreement) {
  // By the draft's record alone. Along a chain the reach is a^k.
  std::vector<double> usual_reach(proposal.size(), 1);
  std::vector<int> sent_children(proposal.size());
  for (int index = 0; const RankedNode& place : proposal) {
    place.node->sent = true;
    if (place.parent >= 0) {
      usual_reach[index] =
          usual_reach[place.parent] * agreement.hits(sent_children[place.parent]++);
    }
    ++index;
  }

  // Dividing a weight by the number already dealt, plus a half, deals in proportion to the weights.
  const auto claim_to_next = [&](int index) {
    const RankedNode& place = proposal[index];
    if (kind == FanOut::Likelihood) {
      return likelihood_of_next(place, sent_children[index], agreement);
    }
    const double ends_here = usual_reach[index] * agreement.misses(sent_children[index]);
    const double weight =
        kind == FanOut::Geometric ? std::pow(ends_here, 1 / (1 + agreement.exponent)) : 1;
    return weight / (place.node->fan_out + 0.5);
  };
  std::vector<double> claims(proposal.size());
  for (int index = 0; index < length_of(proposal); ++index) {
    claims[index] = claim_to_next(index);
  }
  for (int branch = 0; branch < branches; ++branch) {
    const int index = static_cast<int>(std::ranges::max_element(claims) - claims.begin());
    ++proposal[index].node->fan_out;
    claims[index] = claim_to_next(index);
  }
}

} // namespace ssd
