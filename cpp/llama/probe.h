// Has llama.cpp build a model's graph, in a tiny context that begins a pass and stops.
#pragma once

#include <llama.h>

#include <functional>

#include "llama/internals.h"

namespace ssd::llama {

// `on_node` may be null. `prepare` is called before the pass. Throws std::runtime_error if one of
// llama.cpp's assertions fails, and does nothing for a model that cannot write text.
void probe_graph(llama_model& weights, ggml_backend_sched_eval_callback on_node,
                 const std::function<void(llama_context&)>& prepare);

// Returns the kind that the model's contexts will have.
CacheKind kind_of_cache(llama_model& weights);

// llama.cpp reads in the whole file, and then touches the whole of a new KV cache. Calling this in
// between keeps the two from being resident at once. The pages come back when they are read.
void release_mapped_weights(llama_model& weights);

} // namespace ssd::llama
