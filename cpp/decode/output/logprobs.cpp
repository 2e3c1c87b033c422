#include "decode/output/logprobs.h"

#include <algorithm>
#include <ranges>

#include "decode/sampling/log_total.h"

namespace ssd {

std::vector<Logprob> log_probabilities(std::span<const float> logits, Token token, int top,
                                       const Vocabulary& vocabulary) {
  const double log_total = log_total_of(logits, std::ranges::max(logits));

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
