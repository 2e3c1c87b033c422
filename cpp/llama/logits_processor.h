// llama.cpp's samplers, in llama.cpp's order, up to the temperature and the draw.
#pragma once

#include <llama-cpp.h>

#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "decode/sampling/grammar.h"
#include "decode/sampling/sampler.h"
#include "llama/vocabulary.h"

namespace ssd::llama {

struct Sampling {
  // Every numeric or on-off option of ssd_local/_options/sampling.py, under its name there.
  std::map<std::string, double> numbers;
  std::uint64_t seed = 0; // apart, because a double cannot hold it
  // NOLINTBEGIN(readability-redundant-member-init): they spare callers a GCC warning
  std::vector<std::pair<Token, float>> biases = {}; // minus infinity bans a token
  std::shared_ptr<const Grammar> grammar = {};
  // NOLINTEND(readability-redundant-member-init)

  // Throws std::invalid_argument if there is no such option.
  template <class T = float> [[nodiscard]] T get(const std::string& name) const {
    const auto found = numbers.find(name);
    if (found == numbers.end()) {
      throw std::invalid_argument("the sampling option " + name + " was not given");
    }
    return static_cast<T>(found->second);
  }
};

// Depends on nothing but the history that it is given, so it serves any number of branches.
class LlamaLogitsProcessor final : public LogitsProcessor {
public:
  // Every history begins with a prompt of `prompt_length` tokens.
  LlamaLogitsProcessor(const Sampling& sampling, const LlamaVocabulary& vocabulary,
                       std::size_t prompt_length);

  Result apply(std::span<const float> logits, Tokens history, int wanted) override;

private:
  std::span<const float> adjust(std::span<const float> logits, Tokens history);
  std::size_t truncate(std::size_t wanted);
  void penalize(Tokens recent);
  void shortlist(std::span<const float> logits, std::size_t count);
  void shortlist_allowed(std::span<const float> logits, std::size_t count);

  std::size_t top_k_; // zero for all
  std::size_t prompt_length_;
  std::size_t penalized_from_;
  std::vector<std::pair<Token, float>> biases_;
  std::unique_ptr<Matcher> matcher_; // null without a grammar
  llama_sampler_ptr penalties_;      // null without any
  llama_sampler_ptr truncation_;
  std::vector<float> adjusted_;
  std::vector<llama_token_data> shortlist_;
  std::vector<llama_token_data> scratch_;
  std::vector<Candidate> candidates_;
};

// `vocabulary` must outlive it.
SamplerFactory sampler_factory(Sampling sampling, const LlamaVocabulary& vocabulary,
                               std::size_t prompt_length);

} // namespace ssd::llama
