// Loads a model on our kernels where they suit it and prove right, and on llama.cpp's otherwise.
#pragma once

#include <memory>
#include <string>

#include "llama/model.h"

namespace ssd::llama {

struct LoadedModel {
  std::unique_ptr<LlamaModel> model;
  std::string why_stock; // if `kernels` were offered and are not in use
};

// `kernels` may be null. Throws std::runtime_error.
LoadedModel load_model(const ModelSettings& settings, const kernels::KernelSet* kernels,
                       const LoadProgress& progress = nullptr);

} // namespace ssd::llama
