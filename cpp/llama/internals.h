// The few parts of llama.cpp that we need and its installed headers do not declare. They are
// written against the pinned version.
#pragma once

#include <llama.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ssd::llama {

// On Windows, llama.cpp does not export the way to tell, so every cache is of the last kind.
enum class CacheKind : std::uint8_t { Plain, Windowed, Other };
CacheKind kind_of(llama_memory_t memory);
// Returns the cache of the sliding-window layers alone, or null unless the kind is `Windowed`.
llama_memory_t window_cache_of(llama_memory_t memory);

// Returns the context's backends other than the CPU's. On Windows it finds none.
std::vector<ggml_backend_t> device_backends(const llama_context& context);

// A unified cache takes any sequence id, but a batch refuses those from n_seq_max on. This lifts
// that limit, so that n_seq_max can be chosen for the size that it gives the buffers.
void allow_sequences(llama_batch_ext& batch, const llama_context& context, int count);

// `row` has the width of the table of embeddings. Throws std::runtime_error.
void read_embedding(const llama_model& model, llama_token token, std::span<float> row);

struct BufferSizes {
  std::size_t weights = 0;
  std::size_t cache = 0;
  std::size_t compute = 0;
};

// The sizes are summed over the devices. Without allocated weights they are what would be needed.
BufferSizes buffer_sizes(const llama_context& context);
// Returns the nodes of a pass with one output, without running it. They last until the next pass.
std::vector<const ggml_tensor*> graph_of(llama_context& context, int tokens);

} // namespace ssd::llama
