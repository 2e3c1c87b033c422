// llama.cpp's samplers, in llama.cpp's order, up to the temperature and the draw.
#pragma once

#include <llama-cpp.h>

#include <cstdint>
#include <vector>

#include "decode/sampler.h"
#include "llama/vocabulary.h"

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
};

// Keeps no history of its own, so one filter serves any number of branches.
class LlamaFilter final : public Filter {
public:
  LlamaFilter(const Sampling& sampling, const LlamaVocabulary& vocabulary);

  Result apply(std::span<const float> logits, Tokens history, int wanted) override;

private:
  void shortlist(std::span<const float> logits, std::size_t count);
  void penalize(std::span<const float> logits, Tokens history);

  std::size_t top_k_; // zero for all
  Tokens suppressed_;
  llama_sampler_ptr penalties_; // null without any
  llama_sampler_ptr truncation_;
  std::vector<llama_token_data> shortlist_;
  std::vector<Candidate> candidates_;
};

Sampler make_sampler(const Sampling& sampling, const LlamaVocabulary& vocabulary);

} // namespace ssd::llama
