#include "kernels/survey.h"

#include <algorithm>

#include "kernels/adapter.h"
#include "kernels/graph_nodes.h"
#include "kernels/weights.h"

namespace ssd::kernels {
namespace {

// If the table is also the output matrix and cannot be packed, every pass reads all of it.
bool is_large_table(const KernelSet& kernels, const ggml_tensor& tensor) {
  constexpr std::size_t kLargeBytes = std::size_t{128} << 20;
  return is_packable(kernels, tensor) && ggml_nbytes(&tensor) > kLargeBytes;
}

} // namespace

void Survey::add(const KernelSet& kernels, const ggml_tensor& node) {
  if (is_plain_product(node) && is_packable(kernels, *node.src[0])) {
    weights.push_back(node.src[0]);
  } else if (is_plain_product(node) && is_of_an_adapter(*node.src[0])) {
    adapter_weights.push_back(node.src[0]);
  } else if (node.op == GGML_OP_GET_ROWS && is_large_table(kernels, *node.src[0])) {
    large_tables.push_back(node.src[0]);
  } else if (is_plain_cache_write(node)) {
    written_.insert(node.view_src);
  } else if (is_plain_attention(node)) {
    for (const ggml_tensor* view : {node.src[kKeys], node.src[kValues]}) {
      caches[view->view_src] = {.data = static_cast<std::byte*>(view->data),
                                .heads = static_cast<int>(view->ne[2]),
                                .cells = static_cast<int>(view->view_src->ne[1]),
                                .format = {.size = static_cast<int>(view->ne[0]),
                                           .quantized = view->type == GGML_TYPE_Q8_0,
                                           .holds_keys = view == node.src[kKeys]}};
    }
    attention_shapes.insert({.key_size = static_cast<int>(node.src[kKeys]->ne[0]),
                             .value_size = static_cast<int>(node.src[kValues]->ne[0]),
                             .type = node.src[kKeys]->type,
                             .has_soft_cap = soft_cap_of(node) != 0,
                             .has_sinks = node.src[kSinks] != nullptr});
  } else if (touches_cache(node)) {
    has_other_cache_use_ = true;
  }
}

bool Survey::covers_caches() const {
  return !has_other_cache_use_ &&
         std::ranges::all_of(written_, [&](const auto* cache) { return caches.contains(cache); });
}

} // namespace ssd::kernels
