// llama.cpp's samplers, in llama.cpp's order, up to the temperature and the draw.
#pragma once

#include <llama-cpp.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "decode/sampling/sampler.h"
#include "llama/grammar.h"

namespace ssd::llama {

struct Sampling {
  double temperature = 0;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::uint64_t seed = 0;
  bool penalize_prompt = true;
  // NOLINTBEGIN(readability-redundant-member-init): they spare callers a GCC warning
  std::vector<std::pair<Token, float>> biases = {}; // minus infinity bans a token
  std::string grammar = {};                         // GBNF, if any
  // NOLINTEND(readability-redundant-member-init)
  bool grammar_names_tokens = false;
};

// Depends on nothing but the history that it is given, so it serves any number of branches.
class LlamaLogitsProcessor final : public LogitsProcessor {
public:
  // Every history begins with a prompt of `prompt_length` tokens. Throws BadGrammar.
  LlamaLogitsProcessor(const Sampling& sampling, const LlamaVocabulary& vocabulary,
                       std::size_t prompt_length);

  Result apply(std::span<const float> logits, Tokens history, int wanted) override;

private:
  std::span<const float> adjust(std::span<const float> logits, Tokens history);
  void penalize(Tokens recent);
  void shortlist(std::span<const float> logits, std::size_t count);
  void shortlist_within(const Grammar& grammar, std::span<const float> logits, std::size_t count);

  std::size_t top_k_; // zero for all
  std::size_t prompt_length_;
  std::size_t penalized_from_;
  std::vector<std::pair<Token, float>> biases_;
  std::optional<Grammar> grammar_;
  llama_sampler_ptr penalties_; // null without any
  llama_sampler_ptr truncation_;
  std::vector<float> adjusted_;
  std::vector<llama_token_data> shortlist_;
  std::vector<Candidate> candidates_;
};

Sampler make_sampler(const Sampling& sampling, const LlamaVocabulary& vocabulary,
                     std::size_t prompt_length);

} // namespace ssd::llama
