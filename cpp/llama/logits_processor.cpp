#include "llama/logits_processor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "decode/sampling/log_total.h"
#include "decode/sampling/scan.h"

namespace ssd::llama {
namespace {

constexpr Token kXtcDraw = -3; // the samplers' own streams are -1 and -2
constexpr std::size_t kGrammarsMargin = 4;
constexpr std::size_t kMostTokensChecked = 1024; // one by one, against a grammar
constexpr std::size_t kUsualNucleus = 128;
constexpr std::size_t kNucleusGrowth = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr auto kIsHigher = [](const llama_token_data& a, const llama_token_data& b) {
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
      top_p_(sampling.get("top_p")), min_p_(sampling.get("min_p")), prompt_length_(prompt_length),
      seed_(sampling.seed), biases_(sampling.biases),
      matcher_(sampling.grammar ? sampling.grammar->matcher() : nullptr),
      penalties_(std::move(penalties)), truncation_(llama_sampler_chain_init({.no_perf = true})),
      xtc_(llama_sampler_init_xtc(1, sampling.get("xtc_threshold"), 1, 0)) {
  for (const Token token : vocabulary.suppressed()) {
    biases_.emplace_back(token, -kInfinity);
  }
  if (sampling.thinking_budget) {
    thinking_.emplace(sampling.thinking_budget, vocabulary);
  }
  for (llama_sampler* sampler :
       {llama_sampler_init_top_k(static_cast<int>(top_k_)),
        llama_sampler_init_typical(sampling.get("typical_p"), 1),
        llama_sampler_init_top_p(top_p_, 1), llama_sampler_init_min_p(min_p_, 1)}) {
    llama_sampler_chain_add(truncation_.get(), sampler);
  }
}

LogitsProcessor::Result LlamaLogitsProcessor::apply(Logits logits, Tokens history, int wanted) {
  const Tokens reply = history.subspan(std::min(prompt_length_, history.size()));
  // Only a draft is asked about a history that breaks the grammar, and its answer is never used.
  const bool is_bound = matcher_ && history.size() >= prompt_length_ && matcher_->follow(reply);
  // A grammar refuses the closing in the middle of a character, so it then comes after that.
  if (const std::optional<Token> due = thinking_ ? thinking_->due_after(reply) : std::nullopt;
      due && *due < logits.size() && (!is_bound || matcher_->allows(*due))) {
    candidates_.assign({{.token = *due, .score = 0}});
    return {.kept = candidates_, .dropped = {}};
  }

  const Query query{
      .history = history, .wanted = static_cast<std::size_t>(wanted), .is_bound = is_bound};
  const std::optional<std::size_t> among_highest =
      logits.reduced() != nullptr ? keep_among_highest(logits, query) : std::nullopt;
  const std::size_t kept = among_highest ? *among_highest : keep_among_all(logits.whole(), query);
  candidates_.clear();
  for (const llama_token_data& token :
       std::span(shortlist_).first(std::clamp<std::size_t>(wanted, kept, shortlist_.size()))) {
    candidates_.push_back({.token = token.id, .score = token.logit});
  }
  return {.kept = std::span(candidates_).first(kept),
          .dropped = std::span(candidates_).subspan(kept)};
}

// Returns nothing if a token that the device kept back might change the result.
std::optional<std::size_t> LlamaLogitsProcessor::keep_among_highest(Logits logits,
                                                                    const Query& query) {
  const ReducedRow& row = *logits.reduced();
  const bool is_complete = row.floor == -kInfinity;
  const auto raises = [](const auto& bias) { return bias.second > 0; };
  if (!is_complete && (penalties_.may_raise() || std::ranges::any_of(biases_, raises))) {
    return std::nullopt;
  }
  shortlist_highest(logits, query);
  if (shortlist_.empty() || (!is_complete && shortlist_.size() < std::max(top_k_, query.wanted))) {
    return std::nullopt;
  }
  if (is_complete || top_k_ > 0) {
    return truncate(query);
  }
  // The device's total knows nothing of a bias, a penalty or a grammar.
  if (!has_nucleus() || (top_p_ < 1 && (adjusts() || query.is_bound))) {
    return std::nullopt;
  }
  return nucleus(top_p_ < 1 ? row.log_total() : 0);
}

std::size_t LlamaLogitsProcessor::keep_among_all(std::span<const float> logits,
                                                 const Query& query) {
  std::span<const float> adjusted = logits;
  if (adjusts()) {
    adjusted_.assign(logits.begin(), logits.end());
    adjust(query.history);
    adjusted = adjusted_;
  }
  const bool seeks_nucleus = top_k_ == 0 && has_nucleus() && !query.is_bound;
  const std::size_t without_top_k = seeks_nucleus ? kUsualNucleus : logits.size();
  const std::size_t count = std::max(top_k_ > 0 ? top_k_ : without_top_k, query.wanted);
  if (query.is_bound) {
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
  return seeks_nucleus ? widen_to_nucleus(adjusted, count) : truncate(query);
}

// The shortlist has the `count` best. Sorting a whole vocabulary would take milliseconds, so it
// grows only until the nucleus ends within it.
std::size_t LlamaLogitsProcessor::widen_to_nucleus(std::span<const float> logits,
                                                   std::size_t count) {
  const float best = std::ranges::min(shortlist_, kIsHigher).logit;
  const double log_total = top_p_ < 1 ? log_total_of(logits, best) : 0;
  for (;; shortlist(logits, count *= kNucleusGrowth)) {
    const bool has_all = shortlist_.size() < count;
    sort_shortlist();
    shortlist_.resize(std::min(count, shortlist_.size()));
    if (const std::optional<std::size_t> kept = nucleus(log_total); kept || has_all) {
      return kept.value_or(shortlist_.size());
    }
  }
}

// Applies top-p and min-p to a sorted shortlist. Returns nothing if they would keep all of it.
std::optional<std::size_t> LlamaLogitsProcessor::nucleus(double log_total) const {
  const float least = shortlist_.front().logit + std::log(min_p_);
  double total = 0;
  for (std::size_t kept = 0; const llama_token_data& token : shortlist_) {
    if (kept > 0 && (token.logit < least || (top_p_ < 1 && total >= top_p_))) {
      return kept;
    }
    total += std::exp(token.logit - log_total);
    ++kept;
  }
  return std::nullopt;
}

std::size_t LlamaLogitsProcessor::truncate(const Query& query) {
  const std::size_t wanted = query.wanted;
  if (may_drop_the_best_) {
    return truncate_anywhere(wanted, query.history.size());
  }
  if (top_k_ > 0) {
    // On a sorted list, these samplers do no more than shorten it.
    sort_shortlist();
    return run(*truncation_, shortlist_, true).size();
  }
  if (!has_nucleus()) {
    return shortlist_.size();
  }
  scratch_ = shortlist_; // They sort what they need, and overwrite the rest.
  const std::size_t kept = run(*truncation_, scratch_, false).size();
  if (kept < shortlist_.size()) {
    const std::span needed =
        std::span(shortlist_).first(std::clamp(wanted, kept, shortlist_.size()));
    std::ranges::nth_element(shortlist_, shortlist_.begin() + std::ssize(needed), kIsHigher);
    std::ranges::sort(needed, kIsHigher);
  }
  return kept;
}

// This is for samplers that keep other tokens than the best. Whether XTC applies is drawn from
// the shared noise, so that it depends on the position and not on the order of the calls.
std::size_t LlamaLogitsProcessor::truncate_anywhere(std::size_t wanted, std::size_t position) {
  if (top_k_ > 0) {
    sort_shortlist();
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
  std::ranges::partial_sort(rest, rest.begin() + runners_up, kIsHigher);
  return kept.size();
}

void LlamaLogitsProcessor::sort_shortlist() {
  if (!std::ranges::is_sorted(shortlist_, kIsHigher)) { // A device's mostly is.
    std::ranges::sort(shortlist_, kIsHigher);
  }
}

void LlamaLogitsProcessor::adjust(Tokens history) {
  for (const auto& [token, bias] : biases_) {
    if (token >= 0 && token < length_of(adjusted_)) { // a draft may lack some
      adjusted_[token] += bias;
    }
  }
  penalties_.apply(adjusted_, history);
}

// Leaves, in order, the allowed tokens that are sure to be above all that the device kept back. Of
// `adjusted_`, only the entries of the highest tokens mean anything here.
void LlamaLogitsProcessor::shortlist_highest(Logits logits, const Query& query) {
  const ReducedRow& row = *logits.reduced();
  shortlist_.clear();
  for (const auto& [token, logit] : row.highest) {
    if (token < logits.size()) {
      shortlist_.push_back({.id = token, .logit = static_cast<float>(logit), .p = 0});
    }
  }
  if (adjusts()) {
    adjusted_.resize(logits.size());
    for (const llama_token_data& token : shortlist_) {
      adjusted_[token.id] = token.logit;
    }
    adjust(query.history);
    for (llama_token_data& token : shortlist_) {
      token.logit = adjusted_[token.id];
    }
    sort_shortlist();
  }
  const std::size_t most = top_k_ > 0 ? std::max(top_k_, query.wanted) : shortlist_.size();
  std::size_t count = 0;
  for (const llama_token_data token : shortlist_) {
    if (count < most && token.logit > row.floor &&
        (!query.is_bound || matcher_->allows(token.id))) {
      shortlist_[count++] = token;
    }
  }
  shortlist_.resize(count);
}

// Leaves at least the `count` best tokens.
void LlamaLogitsProcessor::shortlist(std::span<const float> logits, std::size_t count) {
  shortlist_.clear();
  float threshold = -kInfinity;
  for_each_block_above(logits, threshold, [&](Token token, std::span<const float> block) {
    for (const float logit : block) {
      if (is_above(logit, threshold)) {
        if (!std::isfinite(logit)) {
          refuse_logits();
        }
        shortlist_.push_back({.id = token, .logit = logit, .p = 0});
      }
      ++token;
    }
    if (shortlist_.size() >= 2 * count) {
      const auto last = shortlist_.begin() + static_cast<std::ptrdiff_t>(count) - 1;
      std::ranges::nth_element(shortlist_, last, kIsHigher);
      threshold = last->logit;
      shortlist_.resize(count);
    }
  });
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
                             kIsHigher);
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
