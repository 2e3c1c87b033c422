#include "llama/mapping.h"

#include <llama-cpp.h>

#include <array>

#include "kernels/weights.h"
#include "llama/aborts.h"
#include "llama/batch.h"
#include "llama/log.h"

namespace ssd::llama {

// Only a graph tells where the weights lie, so a tiny context begins a pass and stops.
void release_mapped_weights(llama_model& weights) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch = 32;
  params.n_threads = params.n_threads_batch = 1;
  params.abort_callback = [](void* /*nothing*/) { return true; };
  params.cb_eval = [](ggml_tensor* node, bool /*ask*/, void* /*nothing*/) {
    if (node->src[0] != nullptr) {
      kernels::release_if_mapped(*node->src[0]);
    }
    return false;
  };

  const LogCapture log;
  llama_context_ptr context;
  {
    const AssertionsThrow assertions;
    context.reset(llama_init_from_model(&weights, params));
  }
  if (context && llama_get_memory(context.get()) != nullptr &&
      llama_get_causal_attn(context.get())) {
    Batch(*context, {.sequences = 1, .ids_per_sequence = 1, .pad_from = 0})
        .process(
            std::array{Input{.token = 0, .position = 0, .sequences = 1, .wants_logits = true}});
  }
}

} // namespace ssd::llama
