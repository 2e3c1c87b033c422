// Asks llama.cpp how much memory a model would take. The model and its context are made as for a
// real load, but without any buffers.
#pragma once

#include <memory>
#include <vector>

#include "llama/header.h"
#include "llama/model.h"

namespace ssd::llama {

class DryRun {
public:
  // `kernels` may be null. If the model is `offloaded`, it is sized as for a device, though none is
  // opened. With a `target` it is a head, as in load_model. Throws std::runtime_error.
  DryRun(const Header& header, ContextSettings context, const kernels::KernelSet* kernels,
         bool offloaded, const DryRun* target);

  // These are the bytes of each layer's keys, values and recurrent states.
  [[nodiscard]] const std::vector<std::size_t>& caches() const { return caches_; }
  // These are the bytes of a pass's intermediate results and of its logits.
  [[nodiscard]] std::size_t scratch() const { return scratch_; }

private:
  std::unique_ptr<LlamaModel> model_;
  std::vector<std::size_t> caches_;
  std::size_t scratch_ = 0;
};

} // namespace ssd::llama
