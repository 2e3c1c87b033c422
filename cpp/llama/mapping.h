// The memory that a model's mapped file takes.
#pragma once

#include <llama.h>

namespace ssd::llama {

// llama.cpp reads in the whole file, and then touches the whole of a new KV cache. Calling this in
// between keeps the two from being resident at once. The pages come back when they are read.
void release_mapped_weights(llama_model& weights);

} // namespace ssd::llama
