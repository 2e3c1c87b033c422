#include "decode/sampling/likeliest.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ssd {

// Most blocks of logits hold none of them, which vector instructions can tell quickly.
std::vector<Candidate> likeliest_tokens(std::span<const float> logits, int count) {
  constexpr int kBlock = 64;
  std::vector<Candidate> best;
  best.reserve(count + 1);
  float threshold = -std::numeric_limits<float>::infinity();
  for (Token begin = 0; begin < length_of(logits); begin += kBlock) {
    const Token end = std::min(length_of(logits), begin + kBlock);
    int above = 0;
    for (Token token = begin; token < end; ++token) {
      above += logits[token] > threshold ? 1 : 0;
    }
    for (Token token = begin; above > 0 && token < end; ++token) {
      const float logit = logits[token];
      if (logit > threshold && std::isfinite(logit)) {
        best.insert(std::ranges::upper_bound(best, logit, std::greater(), &Candidate::score),
                    {.token = token, .score = logit});
        if (length_of(best) >= count) {
          best.resize(count);
          threshold = static_cast<float>(best.back().score);
        }
      }
    }
  }
  return best;
}

} // namespace ssd
