#include "decode/sampler.h"

#include <algorithm>
#include <cmath>

namespace ssd {
namespace {

// SplitMix64's output function.
std::uint64_t mix(std::uint64_t bits) {
  bits += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

bool ranks_before(const Candidate& a, const Candidate& b) {
  return a.score != b.score ? a.score > b.score : a.token < b.token;
}

} // namespace

double gumbel_noise(std::uint64_t seed, std::uint64_t position, Token token) {
  const std::uint64_t bits = mix(mix(mix(seed) ^ position) ^ static_cast<std::uint64_t>(token));
  const double uniform = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52; // never 0 or 1
  return -std::log(-std::log(uniform));
}

std::span<const Candidate> Sampler::rank(std::span<const float> logits, Tokens history, int count) {
  const auto [kept, dropped] = filter_->apply(logits, history, count);
  ranked_.assign(kept.begin(), kept.end());
  if (temperature_ > 0) {
    for (Candidate& candidate : ranked_) {
      candidate.score += temperature_ * gumbel_noise(seed_, history.size(), candidate.token);
    }
  }
  std::iter_swap(ranked_.begin(), std::ranges::min_element(ranked_, ranks_before));

  // What this model's filter dropped, another model's may keep: it can still be a runner-up.
  const double best = ranked_.front().score;
  for (const Candidate& candidate : dropped) {
    ranked_.push_back({.token = candidate.token, .score = std::min(candidate.score, best)});
  }
  const auto end = ranked_.begin() + std::min<std::ptrdiff_t>(count, std::ssize(ranked_));
  std::partial_sort(ranked_.begin() + 1, end, ranked_.end(), ranks_before);
  return {ranked_.begin(), end};
}

} // namespace ssd
