#include "decode/speculation/fan_out.h"

#include <algorithm>
#include <cmath>

namespace ssd {
namespace {

// The probability of the likeliest outcome at this node that has no branch yet.
double likelihood_of_next(const RankedNode& ranked, int sent,
                          const AcceptanceEstimate& acceptance) {
  const Node& node = *ranked.node;
  double rest = 1;
  int rank = 0;
  for (const Node& child : node.children) {
    if (child.sent) {
      rest -= child.probability;
    } else if (node.drafted && rank++ == node.fan_out) {
      return ranked.reach * child.probability;
    }
  }
  const double share = acceptance.hits(sent + node.fan_out) / acceptance.misses(sent);
  return node.drafted ? 0 : ranked.reach * rest * share;
}

} // namespace

void fan_out(std::span<const RankedNode> proposal, FanOut kind, int branches,
             const AcceptanceEstimate& acceptance) {
  // Each node's reach by the acceptance rate alone, as in the paper: a^k along a chain.
  std::vector<double> usual_reach(proposal.size(), 1);
  std::vector<int> sent_children(proposal.size());
  for (int index = 0; const RankedNode& ranked : proposal) {
    ranked.node->sent = true;
    if (ranked.parent >= 0) {
      usual_reach[index] =
          usual_reach[ranked.parent] * acceptance.hits(sent_children[ranked.parent]++);
    }
    ++index;
  }

  // Each branch goes to the node with the highest claim. Dividing a weight by the branches so far
  // plus a half shares them in proportion to the weights (the Sainte-Laguë method).
  const auto claim_to_next = [&](int index) {
    const RankedNode& ranked = proposal[index];
    if (kind == FanOut::Likelihood) {
      return likelihood_of_next(ranked, sent_children[index], acceptance);
    }
    const double ends_here = usual_reach[index] * acceptance.misses(sent_children[index]);
    const double weight =
        kind == FanOut::Geometric ? std::pow(ends_here, 1 / (1 + acceptance.exponent)) : 1;
    return weight / (ranked.node->fan_out + 0.5);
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
