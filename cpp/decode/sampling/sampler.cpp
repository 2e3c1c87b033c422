#include "decode/sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

namespace ssd {
namespace {

// SplitMix64's output function.
std::uint64_t mix(std::uint64_t bits) {
  bits += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

std::uint64_t noise_bits(std::uint64_t seed, std::uint64_t position, Token token) {
  return mix(mix(mix(seed) ^ position) ^ static_cast<std::uint64_t>(token));
}

// The noise is at most -log(1 - u), and a power of two above that takes no logarithm.
double most_gumbel_noise(std::uint64_t seed, std::uint64_t position, Token token) {
  return (1 + std::countl_one(noise_bits(seed, position, token))) * std::numbers::ln2;
}

} // namespace

bool normalize(Distribution& distribution, double total) {
  double sum = 0;
  for (const TokenProbability& option : distribution) {
    sum += option.probability;
  }
  for (TokenProbability& option : distribution) {
    option.probability = sum > 0 ? option.probability / sum * total : 0;
  }
  return sum > 0;
}

double uniform_noise(std::uint64_t seed, std::uint64_t position, Token token) {
  const std::uint64_t bits = noise_bits(seed, position, token);
  return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
}

double gumbel_noise(std::uint64_t seed, std::uint64_t position, Token token) {
  return -std::log(-std::log(uniform_noise(seed, position, token)));
}

std::span<const Candidate> Sampler::rank(Logits logits, Tokens history, int count) {
  const auto [kept, dropped] = processor_->apply(logits, history, count);
  if (greedy()) {
    ranked_.assign(kept.begin(), kept.end());
  } else {
    add_noise(kept, history.size(), count);
  }
  std::iter_swap(ranked_.begin(), std::ranges::min_element(ranked_, kRanksBefore));

  // The target may keep a token that the draft's truncation dropped, so those are runners-up too.
  const double best = ranked_.front().score;
  for (const Candidate& candidate : dropped) {
    ranked_.push_back({.token = candidate.token, .score = std::min(candidate.score, best)});
  }
  const auto end = ranked_.begin() + std::min<std::ptrdiff_t>(count, std::ssize(ranked_));
  std::partial_sort(ranked_.begin() + 1, end, ranked_.end(), kRanksBefore);
  return {ranked_.begin(), end};
}

// Leaves at least the `count` best. Of a whole vocabulary, few tokens could be among them.
void Sampler::add_noise(std::span<const Candidate> kept, std::size_t position, int count) {
  ranked_.clear();
  double threshold = -std::numeric_limits<double>::infinity();
  for (const auto& [token, logit] : kept) {
    if (logit + temperature_ * most_gumbel_noise(seed_, position, token) < threshold) {
      continue;
    }
    ranked_.push_back({token, logit + temperature_ * gumbel_noise(seed_, position, token)});
    if (length_of(ranked_) == 2 * count) {
      std::ranges::nth_element(ranked_, ranked_.begin() + count - 1, kRanksBefore);
      ranked_.resize(count);
      threshold = ranked_.back().score;
    }
  }
}

std::span<const Candidate> Sampler::best(Logits logits, Tokens history, int count) {
  const auto [kept, dropped] = processor_->apply(logits, history, count);
  ranked_.assign(kept.begin(), kept.end());
  ranked_.insert(ranked_.end(), dropped.begin(), dropped.end());
  const auto end = ranked_.begin() + std::min(count, length_of(ranked_));
  std::partial_sort(ranked_.begin(), end, ranked_.end(), kRanksBefore);
  return {ranked_.begin(), end};
}

Distribution Sampler::distribution(Logits logits, Tokens history) {
  const std::span<const Candidate> kept = processor_->apply(logits, history, 1).kept;
  ranked_.assign(kept.begin(), kept.end());
  std::ranges::sort(ranked_, kRanksBefore);
  Distribution distribution;
  for (const auto& [token, score] : ranked_) {
    distribution.push_back({token, std::exp((score - ranked_.front().score) / temperature_)});
  }
  normalize(distribution);
  return distribution;
}

double Sampler::fresh_uniform(Stream stream) {
  return uniform_noise(seed_, draws_++, static_cast<Token>(stream));
}

} // namespace ssd
