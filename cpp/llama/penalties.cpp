#include "llama/penalties.h"

#include <algorithm>

namespace ssd::llama {

Penalties::Penalties(const Sampling& sampling, const LlamaVocabulary& vocabulary,
                     std::size_t prompt_length)
    : repeat_(sampling.get("repeat_penalty")), frequency_(sampling.get("frequency_penalty")),
      presence_(sampling.get("presence_penalty")),
      first_(sampling.get<bool>("penalize_prompt") ? 0 : prompt_length),
      dry_window_(sampling.get<std::size_t>("dry_penalty_last_n")),
      recent_(first_, sampling.get<std::size_t>("repeat_last_n")),
      in_reply_(prompt_length, sampling.get<std::size_t>("count_last_n")) {
  if (const float multiplier = sampling.get("dry_multiplier"); multiplier != 0) {
    std::vector<const char*> breakers(sampling.dry_sequence_breakers.size());
    std::ranges::transform(sampling.dry_sequence_breakers, breakers.begin(),
                           [](const std::string& breaker) { return breaker.c_str(); });
    dry_.sampler.reset(
        llama_sampler_init_dry(vocabulary.handle(), multiplier, sampling.get("dry_base"),
                               sampling.get<int>("dry_allowed_length"),
                               static_cast<int>(dry_window_), breakers.data(), breakers.size()));
  }
}

// A draft's logits may lack some of the target's tokens.
void Penalties::apply(std::span<float> logits, Tokens history) {
  if (repeat_ != 1) {
    for (const auto& [token, count] : recent_.in(history)) {
      if (token < length_of(logits)) {
        logits[token] = logits[token] <= 0 ? logits[token] * repeat_ : logits[token] / repeat_;
      }
    }
  }
  if (counts_the_reply()) {
    for (const auto& [token, count] : in_reply_.in(history)) {
      if (token < length_of(logits)) {
        logits[token] -= static_cast<float>(count) * frequency_ + presence_;
      }
    }
  }
  if (dry_.sampler && history.size() > first_) {
    apply_dry(logits, history.last(std::min(history.size() - first_, dry_window_)));
  }
}

// It can only lower a token that is in its window, so it is shown no others.
void Penalties::apply_dry(std::span<float> logits, Tokens history) {
  llama_sampler_reset(dry_.sampler.get());
  scratch_.clear();
  for (const Token token : history) {
    llama_sampler_accept(dry_.sampler.get(), token);
    if (token < length_of(logits)) {
      scratch_.push_back({.id = token, .logit = logits[token], .p = 0});
    }
  }
  llama_token_data_array array{
      .data = scratch_.data(), .size = scratch_.size(), .selected = -1, .sorted = false};
  llama_sampler_apply(dry_.sampler.get(), &array);
  for (const llama_token_data& token : scratch_) {
    logits[token.id] = token.logit;
  }
}

} // namespace ssd::llama
