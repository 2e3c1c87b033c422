// The algorithm's model interface, on a llama.cpp context.
#pragma once

#include <llama-cpp.h>

#include <memory>
#include <optional>
#include <string>

#include "decode/model.h"
#include "kernels/graph_hook.h"
#include "llama/vocabulary.h"

namespace ssd::llama {

struct ModelSettings {
  std::string path;
  int context; // cut to the length that the model was trained for
  bool is_draft;
  int threads;
};

class LlamaModel final : public Model {
public:
  // Loads on to the CPU. With `kernels` the weights are left for them, and they are used from
  // activate_kernels() on. Throws std::runtime_error.
  LlamaModel(const ModelSettings& settings, const kernels::KernelSet* kernels);

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(int threads) override;
  void set_window(int tokens) override;
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] std::span<const float> logits(int index) const override;
  int truncate(int sequence, int length) override;
  void share(int from, int to, int begin, int end) override;

  // Call after one pass, with the KV cache emptied again.
  void activate_kernels() { hook_->activate(threads_); }
  [[nodiscard]] std::string kernels_name() const { return hook_ ? hook_->name() : "stock"; }
  [[nodiscard]] bool batch_invariant() const { return hook_ && hook_->batch_invariant(); }

  // Recurrent and hybrid models cannot drop their last few tokens.
  [[nodiscard]] bool can_roll_back() const;
  [[nodiscard]] const LlamaVocabulary& vocabulary() const { return vocabulary_; }
  [[nodiscard]] std::optional<std::string> chat_template() const;

private:
  void create_context(const ModelSettings& settings);

  llama_model_ptr weights_;
  LlamaVocabulary vocabulary_;
  std::unique_ptr<kernels::GraphHook> hook_;
  llama_context_ptr context_;
  llama_batch_ext_ptr batch_;
  ModelLimits limits_{};
  int threads_;
  const Interrupt* interrupt_ = nullptr; // of the pass in progress
};

} // namespace ssd::llama
