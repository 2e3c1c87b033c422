#include "decode/output/logprobs.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace ssd {

std::vector<Logprob> log_probabilities(std::span<const float> logits, Token token, int top,
                                       const Vocabulary& vocabulary) {
  const float largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) {
    total += std::exp(logit - largest);
  }
  const double log_total = largest + std::log(total);

  std::vector<Token> tokens(1 + std::clamp(top, 0, length_of(logits)), token);
  std::ranges::partial_sort_copy(
      std::views::iota(0, length_of(logits)), std::span(tokens).subspan(1),
      [&](Token a, Token b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  std::vector<Logprob> scored(tokens.size());
  std::ranges::transform(tokens, scored.begin(), [&](Token each) {
    return Logprob{
        .token = each, .piece = vocabulary.piece(each), .logprob = logits[each] - log_total};
  });
  return scored;
}

} // namespace ssd
