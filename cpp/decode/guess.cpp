#include "decode/guess.h"

#include <cmath>

#include "decode/token_index.h"

namespace ssd {

Distribution softmax(std::span<const Candidate> ranked) {
  const double best = std::ranges::max(ranked, {}, &Candidate::score).score;
  Distribution shares(ranked.size());
  std::ranges::transform(ranked, shares.begin(), [&](const Candidate& each) {
    return TokenProbability{.token = each.token, .probability = std::exp(each.score - best)};
  });
  normalize(shares);
  return shares;
}

std::vector<Candidate> count_votes(std::span<const TokenProbability> votes, int most) {
  TokenIndex index(length_of(votes));
  std::vector<Candidate> totals;
  totals.reserve(votes.size());
  for (const auto& [token, weight] : votes) {
    if (weight > 0) {
      const int place = index.place_of(token);
      totals.resize(index.size(), {.token = token, .score = 0});
      totals[place].score += weight;
    }
  }
  const auto end = totals.begin() + std::min(most, length_of(totals));
  std::ranges::partial_sort(totals, end, [&](const Candidate& a, const Candidate& b) {
    return a.score != b.score ? a.score > b.score : a.token < b.token;
  });
  totals.erase(end, totals.end());
  for (Candidate& total : totals) {
    total.score = std::log(total.score);
  }
  return totals;
}

} // namespace ssd
