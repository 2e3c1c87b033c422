#include "llama/logits_processor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace ssd::llama {
namespace {

constexpr Token kXtcDraw = -3; // the samplers' own streams are -1 and -2
constexpr std::size_t kGrammarsMargin = 4;
constexpr std::size_t kMostTokensChecked = 1024; // one by one, against a grammar
constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr auto kRanksBefore = [](const llama_token_data& a, const llama_token_data& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.id < b.id;
};

// Returns the tokens that the sampler keeps.
std::span<llama_token_data> run(llama_sampler& sampler, std::span<llama_token_data> tokens,
                                bool sorted) {
  llama_token_data_array array{
      .data = tokens.data(), .size = tokens.size(), .selected = -1, .sorted = sorted};
  llama_sampler_apply(&sampler, &array);
  return {array.data, array.size};
}

[[noreturn]] void refuse_logits() {
  throw std::runtime_error("the model's logits are not finite numbers; its file may be damaged");
}

} // namespace

LlamaLogitsProcessor::LlamaLogitsProcessor(const Sampling& sampling,
                                           const LlamaVocabulary& vocabulary,
                                           std::size_t prompt_length, Penalties penalties)
    : xtc_probability_(sampling.get<double>("xtc_probability")),
      may_drop_the_best_(xtc_probability_ > 0 || sampling.get("typical_p") < 1),
      top_k_(sampling.get<double>("temperature") > 0 || may_drop_the_best_
                 ? std::max(0, sampling.get<int>("top_k"))
                 : 1),
      prompt_length_(prompt_length), seed_(sampling.seed), biases_(sampling.biases),
      matcher_(sampling.grammar ? sampling.grammar->matcher() : nullptr),
      penalties_(std::move(penalties)), truncation_(llama_sampler_chain_init({.no_perf = true})),
      xtc_(llama_sampler_init_xtc(1, sampling.get("xtc_threshold"), 1, 0)) {
  for (const Token token : vocabulary.suppressed()) {
    biases_.emplace_back(token, -kInfinity);
  }
  if (sampling.thinking_budget) {
    thinking_.emplace(sampling.thinking_budget, vocabulary);
  }
  for (llama_sampler* sampler : {llama_sampler_init_top_k(static_cast<int>(top_k_)),
                                 llama_sampler_init_typical(sampling.get("typical_p"), 1),
                                 llama_sampler_init_top_p(sampling.get("top_p"), 1),
                                 llama_sampler_init_min_p(sampling.get("min_p"), 1)}) {
    llama_sampler_chain_add(truncation_.get(), sampler);
  }
}

LogitsProcessor::Result LlamaLogitsProcessor::apply(std::span<const float> logits, Tokens history,
                                                    int wanted) {
  const Tokens reply = history.subspan(std::min(prompt_length_, history.size()));
  // Only a draft is asked about a history that breaks the grammar, and its answer is never used.
  const bool is_bound = matcher_ && history.size() >= prompt_length_ && matcher_->follow(reply);
  // A grammar refuses the closing in the middle of a character, so it then comes after that.
  if (const std::optional<Token> due = thinking_ ? thinking_->due_after(reply) : std::nullopt;
      due && *due < length_of(logits) && (!is_bound || matcher_->allows(*due))) {
    candidates_.assign({{.token = *due, .score = 0}});
    return {.kept = candidates_, .dropped = {}};
  }

  const std::span<const float> adjusted = adjust(logits, history);
  const std::size_t count = top_k_ > 0 ? std::max<std::size_t>(top_k_, wanted) : logits.size();
  if (is_bound) {
    shortlist_allowed(adjusted, count);
  } else {
    shortlist(adjusted, count);
  }
  if (shortlist_.empty()) {
    if (std::ranges::any_of(logits, [](float logit) { return std::isfinite(logit); })) {
      throw DeadEnd("the grammar, schema or logit_bias leaves no token to go on with. Loosen it");
    }
    refuse_logits();
  }

  const std::size_t kept =
      may_drop_the_best_ ? truncate_anywhere(wanted, history.size()) : truncate(wanted);
  candidates_.clear();
  for (const llama_token_data& token :
       std::span(shortlist_).first(std::clamp<std::size_t>(wanted, kept, shortlist_.size()))) {
    candidates_.push_back({.token = token.id, .score = token.logit});
  }
  return {.kept = std::span(candidates_).first(kept),
          .dropped = std::span(candidates_).subspan(kept)};
}

// Returns how many of the shortlist the samplers keep. They come first, and then the best of the
// rest, up to `wanted` in all.
std::size_t LlamaLogitsProcessor::truncate(std::size_t wanted) {
  if (top_k_ > 0) {
    // On a sorted list, these samplers do no more than shorten it.
    std::ranges::sort(shortlist_, kRanksBefore);
    return run(*truncation_, shortlist_, true).size();
  }
  // Sorting a whole vocabulary takes milliseconds. They sort what they need, and overwrite the
  // rest.
  scratch_ = shortlist_;
  const std::size_t kept = run(*truncation_, scratch_, false).size();
  if (kept < shortlist_.size()) {
    const std::span needed =
        std::span(shortlist_).first(std::clamp(wanted, kept, shortlist_.size()));
    std::ranges::nth_element(shortlist_, shortlist_.begin() + std::ssize(needed), kRanksBefore);
    std::ranges::sort(needed, kRanksBefore);
  }
  return kept;
}

// The same, for samplers that keep other tokens than the best. Whether XTC applies is drawn from
// the shared noise, so that it depends on the position and not on the order of the calls.
std::size_t LlamaLogitsProcessor::truncate_anywhere(std::size_t wanted, std::size_t position) {
  if (top_k_ > 0) {
    std::ranges::sort(shortlist_, kRanksBefore);
  }
  scratch_ = shortlist_;
  std::span kept = run(*truncation_, scratch_, top_k_ > 0);
  if (uniform_noise(seed_, position, kXtcDraw) < xtc_probability_) {
    kept = run(*xtc_, kept, false);
  }
  std::ranges::sort(kept, {}, &llama_token_data::id);
  const auto rest = std::ranges::partition(shortlist_, [&](const llama_token_data& token) {
    return std::ranges::binary_search(kept, token.id, {}, &llama_token_data::id);
  });
  const auto runners_up = static_cast<std::ptrdiff_t>(std::min(wanted, rest.size()));
  std::ranges::partial_sort(rest, rest.begin() + runners_up, kRanksBefore);
  return kept.size();
}

// The logits after biases and penalties.
std::span<const float> LlamaLogitsProcessor::adjust(std::span<const float> logits, Tokens history) {
  if (biases_.empty() && !penalties_.any()) {
    return logits;
  }
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, bias] : biases_) {
    if (token >= 0 && token < length_of(adjusted_)) { // a draft may lack some
      adjusted_[token] += bias;
    }
  }
  penalties_.apply(adjusted_, history);
  return adjusted_;
}

// Leaves at least the `count` best tokens. Most blocks of logits hold none and are passed over.
void LlamaLogitsProcessor::shortlist(std::span<const float> logits, std::size_t count) {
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
      if (std::isnan(logits[token]) || logits[token] == kInfinity) {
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

// Asking the grammar about every token is slow. If it allows many, checking the best few is enough;
// if it allows few, it can list them quickly.
void LlamaLogitsProcessor::shortlist_allowed(std::span<const float> logits, std::size_t count) {
  shortlist(logits, std::min(logits.size(), kGrammarsMargin * count));
  if (shortlist_.size() <= kMostTokensChecked) {
    std::erase_if(shortlist_,
                  [&](const llama_token_data& token) { return !matcher_->allows(token.id); });
    if (shortlist_.size() >= count) {
      return;
    }
  }
  shortlist_.clear();
  for (const Token token : matcher_->allowed()) {
    if (token < length_of(logits) && logits[token] != -kInfinity) {
      shortlist_.push_back({.id = token, .logit = logits[token], .p = 0});
    }
  }
  if (shortlist_.size() > count) {
    std::ranges::nth_element(shortlist_, shortlist_.begin() + static_cast<std::ptrdiff_t>(count),
                             kRanksBefore);
    shortlist_.resize(count);
  }
}

SamplerFactory sampler_factory(Sampling sampling, const LlamaVocabulary& vocabulary,
                               std::size_t prompt_length) {
  const auto penalties = std::make_shared<const Penalties>(sampling, vocabulary, prompt_length);
  return [sampling = std::move(sampling), &vocabulary, prompt_length, penalties] {
    return Sampler(
        std::make_unique<LlamaLogitsProcessor>(sampling, vocabulary, prompt_length, *penalties),
        sampling.get<double>("temperature"), sampling.seed);
  };
}

} // namespace ssd::llama
