// llama.cpp's samplers, in llama.cpp's order, up to the temperature and the draw.
#pragma once

#include <llama-cpp.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "decode/sampling/sampler.h"
#include "llama/penalties.h"
#include "llama/sampling.h"
#include "llama/vocabulary.h"

namespace ssd::llama {

// Depends on nothing but the history that it is given, so it serves every branch of one reply.
class LlamaLogitsProcessor final : public LogitsProcessor {
public:
  // Every history begins with a prompt of `prompt_length` tokens.
  LlamaLogitsProcessor(const Sampling& sampling, const LlamaVocabulary& vocabulary,
                       std::size_t prompt_length)
      : LlamaLogitsProcessor(sampling, vocabulary, prompt_length,
                             Penalties(sampling, vocabulary, prompt_length)) {}
  LlamaLogitsProcessor(const Sampling& sampling, const LlamaVocabulary& vocabulary,
                       std::size_t prompt_length, Penalties penalties);

  Result apply(Logits logits, Tokens history, int wanted) override;

private:
  struct Query {
    Tokens history;
    std::size_t wanted;
    bool is_bound; // The grammar applies.
  };

  [[nodiscard]] bool adjusts() const { return !biases_.empty() || penalties_.any(); }
  [[nodiscard]] bool has_nucleus() const {
    return !may_drop_the_best_ && (top_p_ < 1 || min_p_ > 0);
  }
  void adjust(Tokens history);

  // These return how many of the shortlist the samplers keep. Those come first, and then the best
  // of the rest, up to the number that is wanted.
  std::optional<std::size_t> keep_among_highest(Logits logits, const Query& query);
  std::size_t keep_among_all(std::span<const float> logits, const Query& query);
  std::size_t widen_to_nucleus(std::span<const float> logits, std::size_t count);
  [[nodiscard]] std::optional<std::size_t> nucleus(double log_total) const;
  std::size_t truncate(const Query& query);
  std::size_t truncate_anywhere(std::size_t wanted, std::size_t position);

  void sort_shortlist();
  void shortlist_highest(Logits logits, const Query& query);
  void shortlist(std::span<const float> logits, std::size_t count);
  void shortlist_allowed(std::span<const float> logits, std::size_t count);

  double xtc_probability_;
  bool may_drop_the_best_; // as XTC and typical sampling do
  std::size_t top_k_;      // zero for all
  float top_p_;
  float min_p_;
  std::size_t prompt_length_;
  std::uint64_t seed_;
  std::vector<std::pair<Token, float>> biases_;
  std::unique_ptr<Matcher> matcher_; // null without a grammar
  std::optional<ThinkingCounter> thinking_;
  Penalties penalties_;
  llama_sampler_ptr truncation_;
  llama_sampler_ptr xtc_;
  std::vector<float> adjusted_;
  std::vector<llama_token_data> shortlist_;
  std::vector<llama_token_data> scratch_;
  std::vector<Candidate> candidates_;
};

// `vocabulary` must outlive it.
SamplerFactory sampler_factory(Sampling sampling, const LlamaVocabulary& vocabulary,
                               std::size_t prompt_length);

} // namespace ssd::llama
