#include "llama/probe.h"

#include <llama-cpp.h>

#include <array>

#include "kernels/weights.h"
#include "llama/aborts.h"
#include "llama/batch.h"
#include "llama/log.h"

namespace ssd::llama {
namespace {

llama_context_ptr tiny_context(llama_model& weights, ggml_backend_sched_eval_callback on_node) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch = 32;
  params.n_threads = params.n_threads_batch = 1; // An assertion may then throw within a pass.
  params.abort_callback = [](void* /*nothing*/) { return true; };
  params.cb_eval = on_node;
  return llama_context_ptr(llama_init_from_model(&weights, params));
}

} // namespace

CacheKind kind_of_cache(llama_model& weights) {
  const LogCapture log;
  const AssertionsThrow assertions;
  const llama_context_ptr context = tiny_context(weights, nullptr);
  return kind_of(context ? llama_get_memory(context.get()) : nullptr);
}

void probe_graph(llama_model& weights, ggml_backend_sched_eval_callback on_node,
                 const std::function<void(llama_context&)>& prepare) {
  const LogCapture log;
  const AssertionsThrow assertions;
  const llama_context_ptr context = tiny_context(weights, on_node);
  if (context && llama_get_memory(context.get()) != nullptr &&
      llama_get_causal_attn(context.get())) {
    prepare(*context);
    Batch(*context, {.sequences = 1, .ids_per_sequence = 1, .padding = Padding::None})
        .process(
            std::array{Input{.token = 0, .position = 0, .sequences = 1, .wants_logits = true}});
  }
}

// Only a graph tells where the weights lie.
void release_mapped_weights(llama_model& weights) {
  const auto release = [](ggml_tensor* node, bool /*ask*/, void* /*nothing*/) {
    if (node->src[0] != nullptr) {
      kernels::release_if_mapped(*node->src[0]);
    }
    return false;
  };
  probe_graph(weights, release, [](llama_context& /*context*/) {});
}

} // namespace ssd::llama
