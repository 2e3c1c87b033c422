#include "llama/filter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace ssd::llama {
namespace {

constexpr std::size_t kPenaltyWindow = 64;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr auto kRanksBefore = [](const llama_token_data& a, const llama_token_data& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.id < b.id;
};

std::size_t run(llama_sampler& sampler, std::span<llama_token_data> tokens, bool sorted) {
  llama_token_data_array array{
      .data = tokens.data(), .size = tokens.size(), .selected = -1, .sorted = sorted};
  llama_sampler_apply(&sampler, &array);
  return array.size;
}

[[noreturn]] void refuse_logits() {
  throw std::runtime_error("the model's logits are not finite numbers; its file may be damaged");
}

} // namespace

LlamaFilter::LlamaFilter(const Sampling& sampling, const LlamaVocabulary& vocabulary)
    : top_k_(sampling.temperature > 0 ? std::max(0, sampling.top_k) : 1),
      suppressed_(vocabulary.suppressed()),
      truncation_(llama_sampler_chain_init({.no_perf = true})) {
  if (sampling.repeat_penalty != 1 || sampling.presence_penalty != 0 ||
      sampling.frequency_penalty != 0) {
    penalties_.reset(
        llama_sampler_init_penalties(vocabulary.size(), kPenaltyWindow, sampling.repeat_penalty,
                                     sampling.frequency_penalty, sampling.presence_penalty));
  }
  llama_sampler_chain_add(truncation_.get(), llama_sampler_init_top_k(static_cast<int>(top_k_)));
  llama_sampler_chain_add(truncation_.get(), llama_sampler_init_top_p(sampling.top_p, 1));
  llama_sampler_chain_add(truncation_.get(), llama_sampler_init_min_p(sampling.min_p, 1));
}

Filter::Result LlamaFilter::apply(std::span<const float> logits, Tokens history, int wanted) {
  // Only the best few can survive top-k, once those that may yet be pushed down are allowed for.
  const std::size_t movable = suppressed_.size() + (penalties_ ? kPenaltyWindow : 0);
  shortlist(logits, top_k_ > 0 ? std::max<std::size_t>(top_k_, wanted) + movable : logits.size());
  if (penalties_) {
    penalize(logits, history.last(std::min(history.size(), kPenaltyWindow)));
  }
  std::erase_if(shortlist_, [&](const llama_token_data& token) {
    return token.logit == -kInfinity ||
           std::ranges::find(suppressed_, token.id) != suppressed_.end();
  });
  if (shortlist_.empty() || !std::ranges::all_of(shortlist_, [](const llama_token_data& token) {
        return std::isfinite(token.logit);
      })) {
    refuse_logits();
  }

  // On a sorted list, these samplers do no more than shorten it.
  std::ranges::sort(shortlist_, kRanksBefore);
  const std::size_t kept = run(*truncation_, shortlist_, true);
  candidates_.clear();
  for (const llama_token_data& token :
       std::span(shortlist_).first(std::clamp<std::size_t>(wanted, kept, shortlist_.size()))) {
    candidates_.push_back({.token = token.id, .score = token.logit});
  }
  return {.kept = std::span(candidates_).first(kept),
          .dropped = std::span(candidates_).subspan(kept)};
}

// Leaves at least the `count` best tokens. Most blocks of logits hold none and are passed over.
void LlamaFilter::shortlist(std::span<const float> logits, std::size_t count) {
  constexpr std::size_t kBlock = 64;
  shortlist_.clear();
  float threshold = -kInfinity;
  const auto passes = [&](float logit) { return !(logit <= threshold); }; // as NaN does
  for (std::size_t begin = 0; begin < logits.size(); begin += kBlock) {
    const std::size_t end = std::min(logits.size(), begin + kBlock);
    if (std::count_if(logits.data() + begin, logits.data() + end, passes) == 0) {
      continue;
    }
    for (std::size_t token = begin; token < end; ++token) {
      if (std::isnan(logits[token])) {
        refuse_logits();
      }
      if (passes(logits[token])) {
        shortlist_.push_back({.id = static_cast<Token>(token), .logit = logits[token], .p = 0});
      }
    }
    if (shortlist_.size() >= 2 * count) {
      const auto last = shortlist_.begin() + static_cast<std::ptrdiff_t>(count) - 1;
      std::ranges::nth_element(shortlist_, last, kRanksBefore);
      threshold = last->logit;
      shortlist_.resize(count);
    }
  }
}

void LlamaFilter::penalize(std::span<const float> logits, Tokens history) {
  llama_sampler_reset(penalties_.get());
  for (const Token token : history) {
    llama_sampler_accept(penalties_.get(), token);
    // A negative penalty can lift a token from anywhere.
    if (token < std::ssize(logits) &&
        std::ranges::find(shortlist_, token, &llama_token_data::id) == shortlist_.end()) {
      shortlist_.push_back({.id = token, .logit = logits[token], .p = 0});
    }
  }
  run(*penalties_, shortlist_, false);
}

Sampler make_sampler(const Sampling& sampling, const LlamaVocabulary& vocabulary) {
  return {std::make_unique<LlamaFilter>(sampling, vocabulary), sampling.temperature, sampling.seed};
}

} // namespace ssd::llama
