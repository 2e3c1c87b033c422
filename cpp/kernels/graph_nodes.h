// Recognises the nodes of a llama.cpp graph that we can compute. Changes nothing.
#pragma once

#include <ggml-backend.h>
#include <ggml.h>

#include <cstdint>

#include "kernels/attention.h"
#include "kernels/product.h"

namespace ssd::kernels {

// The sources of GGML_OP_FLASH_ATTN_EXT.
enum AttentionSource : std::uint8_t { kQueries, kKeys, kValues, kMask, kSinks, kCellLists };

// Returns the tensor whose memory this one views, or else this one, which may be null.
const ggml_tensor* base_of(const ggml_tensor* tensor);
// Returns whether it is, or views, one of a context's keys, values or states. It may be null.
bool lies_in_cache(const ggml_tensor* tensor);

// Such as BLAS, which llama.cpp adds to every context. Null if there is none.
ggml_backend_dev_t accelerator();
// Not on a GPU or a worker.
bool runs_on_host(const ggml_tensor& node);
// False for a view, for an empty node, and for one that the graph skips.
bool needs_computing(const ggml_tensor& node);

// Float columns times any matrix, or times the experts that each token chose.
bool is_plain_product(const ggml_tensor& node);
// Float rows stored into whole cells of a KV cache in F16 or Q8_0.
bool is_plain_cache_write(const ggml_tensor& node);
// Over whole heads of such caches, with no ALiBi.
bool is_plain_attention(const ggml_tensor& node);
// llama.cpp computes it with little work for each value, and one row at a time: the same whatever
// else is in the batch.
bool is_light(const ggml_tensor& node);
// Whether a node reads or writes a KV cache's data.
bool touches_cache(const ggml_tensor& node);
// Whether `later` could give or cause another result if it did not wait for `earlier`.
bool must_follow(const ggml_tensor& later, const ggml_tensor& earlier);

// Of a product.
FloatColumns columns_of(const ggml_tensor& node);
Routing routing_of(const ggml_tensor& node);

// Of attention.
float soft_cap_of(const ggml_tensor& node);
AttentionInputs attention_inputs(const ggml_tensor& node, const Cache& keys, const Cache& values);

} // namespace ssd::kernels
