// A model that turns each whole text into a vector: an embedding, or a reranker's scores.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "llama/context.h"

namespace ssd::llama {

struct EncoderInput {
  std::vector<Token> tokens;
  int second_part = 0; // In a pair of texts the second begins here. Otherwise it is zero.
};

// For one thread at a time.
class Encoder {
public:
  // Throws std::runtime_error.
  Encoder(const ContextParts& parts, enum llama_pooling_type pooling);

  [[nodiscard]] int width() const { return width_; }
  [[nodiscard]] const std::shared_ptr<Context>& context() const { return context_; }
  [[nodiscard]] const LlamaVocabulary& vocabulary() const {
    return context_->weights()->vocabulary();
  }

  // Returns a row for each input. Throws std::invalid_argument for one that is empty, is too long
  // or has an unknown token, and std::runtime_error if a pass fails.
  std::vector<float> encode(std::span<const EncoderInput> inputs);

private:
  void run_pass(std::span<const EncoderInput> inputs, std::span<float> rows);
  void add(const EncoderInput& input, int sequence);

  std::shared_ptr<Context> context_;
  llama_batch_ext_ptr batch_;
  int longest_text_;
  int usual_pass_;
  int width_;
  // llama.cpp gives every token BERT's first type. This is the second's embedding less the first's,
  // and is empty unless the model is a reranker that has both.
  std::vector<float> second_type_;
};

// `kernels` may be null, and are used only if they pass their check. Throws std::runtime_error.
std::unique_ptr<Encoder> load_encoder(const WeightsSettings& weights, ContextSettings context,
                                      const kernels::KernelSet* kernels,
                                      enum llama_pooling_type pooling);

} // namespace ssd::llama
