// Recognises the nodes of a llama.cpp graph that our kernels can compute. Changes nothing.
#pragma once

#include <ggml.h>

#include <cstdint>

#include "kernels/attention.h"

namespace ssd::kernels {

// The sources of GGML_OP_FLASH_ATTN_EXT.
enum AttentionSource : std::uint8_t { kQueries, kKeys, kValues, kMask, kSinks, kCellLists };

// Not on a GPU or a worker.
bool runs_on_host(const ggml_tensor& node);
// Float columns times any matrix.
bool is_plain_product(const ggml_tensor& node);
// Float rows stored into whole cells of a half-precision KV cache.
bool is_plain_cache_write(const ggml_tensor& node);
// Over whole heads of such caches, with no sinks, ALiBi or soft-capping.
bool is_plain_attention(const ggml_tensor& node);

// Whether a node reads or writes a KV cache's data.
bool touches_cache(const ggml_tensor& node);
// llama.cpp computes some operations one row at a time, the same whatever else is in the batch.
bool treats_rows_alike(const ggml_tensor& node);

float attention_scale(const ggml_tensor& node);
CellMask cell_mask(const ggml_tensor& node);

} // namespace ssd::kernels
