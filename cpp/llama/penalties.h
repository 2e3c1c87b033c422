// The penalties for repetition. Their arithmetic is llama.cpp's, but each has its own window.
#pragma once

#include <llama-cpp.h>

#include <span>
#include <vector>

#include "decode/sampling/token_counts.h"
#include "llama/sampling.h"
#include "llama/vocabulary.h"

namespace ssd::llama {

class Penalties {
public:
  // Every history begins with a prompt of `prompt_length` tokens. DRY reads the whole vocabulary
  // here, so a copy is quicker to make than a second one.
  Penalties(const Sampling& sampling, const LlamaVocabulary& vocabulary, std::size_t prompt_length);

  [[nodiscard]] bool any() const { return repeat_ != 1 || counts_the_reply() || dry_.sampler; }
  [[nodiscard]] bool may_raise() const { return repeat_ < 1 || frequency_ < 0 || presence_ < 0; }
  void apply(std::span<float> logits, Tokens history);

private:
  struct CopyableSampler {
    CopyableSampler() = default;
    CopyableSampler(const CopyableSampler& other)
        : sampler(other.sampler ? llama_sampler_clone(other.sampler.get()) : nullptr) {}
    CopyableSampler(CopyableSampler&&) = default;
    CopyableSampler& operator=(const CopyableSampler&) = delete;
    CopyableSampler& operator=(CopyableSampler&&) = delete;
    ~CopyableSampler() = default;

    llama_sampler_ptr sampler;
  };

  [[nodiscard]] bool counts_the_reply() const { return frequency_ != 0 || presence_ != 0; }
  void apply_dry(std::span<float> logits, Tokens history);

  float repeat_;
  float frequency_;
  float presence_;
  std::size_t first_; // the position from which the repeat penalty and DRY look
  std::size_t dry_window_;
  TokenCounts recent_;
  TokenCounts in_reply_;
  CopyableSampler dry_; // null if it is off
  std::vector<llama_token_data> scratch_;
};

} // namespace ssd::llama
