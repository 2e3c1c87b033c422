// Loads a model on our kernels where they suit it and prove right, and on llama.cpp's otherwise.
#pragma once

#include <memory>
#include <string>

#include "llama/model.h"

namespace ssd::llama {

struct Loaded {
  std::unique_ptr<LlamaModel> model;
  std::string why_stock; // It is set if `kernels` were offered and are not in use.
};

// `kernels` may be null. With a `target` the model is a head for it, and if their paths are the
// same they share one set of weights. Throws std::runtime_error.
Loaded load_model(const WeightsSettings& weights, const ContextSettings& context,
                  const kernels::KernelSet* kernels, const LoadProgress& progress = nullptr,
                  const LlamaModel* target = nullptr);

// Makes the kind of model that suits the weights, and runs nothing on it. Unless it `may_plan` its
// passes, it is no HybridModel.
std::unique_ptr<LlamaModel> make_model(std::shared_ptr<Weights> weights,
                                       const ContextSettings& context,
                                       const kernels::KernelSet* kernels, bool may_plan,
                                       const LlamaModel* target);

} // namespace ssd::llama
