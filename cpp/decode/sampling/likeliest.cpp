#include "decode/sampling/likeliest.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "decode/sampling/scan.h"

namespace ssd {
namespace {

std::vector<Candidate> likeliest_of_all(std::span<const float> logits, int count) {
  std::vector<Candidate> best;
  best.reserve(count + 1);
  float threshold = -std::numeric_limits<float>::infinity();
  for_each_block_above(logits, threshold, [&](Token token, std::span<const float> block) {
    for (const float logit : block) {
      if (logit > threshold && std::isfinite(logit)) {
        best.insert(std::ranges::upper_bound(best, logit, std::greater(), &Candidate::score),
                    {.token = token, .score = logit});
        if (length_of(best) >= count) {
          best.resize(count);
          threshold = static_cast<float>(best.back().score);
        }
      }
      ++token;
    }
  });
  return best;
}

} // namespace

std::vector<Candidate> likeliest_tokens(Logits logits, int count) {
  if (logits.reduced() == nullptr) {
    return likeliest_of_all(logits.whole(), count);
  }
  std::vector<Candidate> best;
  best.reserve(count);
  for (const Candidate& candidate : logits.reduced()->highest) {
    if (candidate.token < logits.size() && length_of(best) < count) {
      best.push_back(candidate);
    }
  }
  return best;
}

} // namespace ssd
