#include "kernels/graph_nodes.h"

#include <ggml-backend.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

namespace ssd::kernels {
namespace {

enum AttentionParameter : std::uint8_t { kScale, kAlibiBias, kSoftCap };

constexpr std::array kViews{GGML_OP_NONE, GGML_OP_VIEW, GGML_OP_RESHAPE, GGML_OP_PERMUTE,
                            GGML_OP_TRANSPOSE};
constexpr std::array kRowByRow{GGML_OP_CONT, GGML_OP_CPY,   GGML_OP_GET_ROWS, GGML_OP_ADD,
                               GGML_OP_MUL,  GGML_OP_SCALE, GGML_OP_NORM,     GGML_OP_RMS_NORM,
                               GGML_OP_ROPE, GGML_OP_GLU,   GGML_OP_UNARY};

bool is_among(const ggml_tensor& node, std::span<const ggml_op> ops) {
  return std::ranges::find(ops, node.op) != ops.end();
}

float parameter(const ggml_tensor& node, AttentionParameter index) {
  return std::bit_cast<float>(node.op_params[index]);
}

// An input's data is in place before the graph runs.
bool is_input(const ggml_tensor* tensor, ggml_type type) {
  return tensor != nullptr && tensor->op == GGML_OP_NONE && tensor->type == type &&
         tensor->data != nullptr && ggml_is_contiguous(tensor);
}

bool lies_in_cache(const ggml_tensor* tensor) {
  const ggml_tensor* base =
      tensor != nullptr && tensor->view_src != nullptr ? tensor->view_src : tensor;
  return base != nullptr && base->op == GGML_OP_NONE &&
         std::string_view(base->name).starts_with("cache_");
}

// A view whose rows are the cache's cells, from the first on.
bool views_cells(const ggml_tensor& view) {
  const ggml_tensor* cache = view.view_src;
  return cache != nullptr && lies_in_cache(cache) && cache->type == GGML_TYPE_F16 &&
         ggml_is_matrix(cache) && view.data == cache->data && view.nb[0] == cache->nb[0] &&
         view.nb[1] == cache->nb[1] && view.ne[0] * view.ne[2] == cache->ne[0] && view.ne[3] == 1;
}

bool views_heads(const ggml_tensor& view) {
  return views_cells(view) && view.ne[0] % kLanes == 0 && view.nb[2] == view.nb[0] * view.ne[0];
}

} // namespace

// The scheduler has put each result in the memory of the device that computes it.
bool runs_on_host(const ggml_tensor& node) {
  return node.buffer != nullptr && ggml_backend_buffer_is_host(node.buffer);
}

bool is_plain_product(const ggml_tensor& node) {
  return node.op == GGML_OP_MUL_MAT && node.src[1]->type == GGML_TYPE_F32 &&
         ggml_is_contiguous(node.src[1]) && node.type == GGML_TYPE_F32 && ggml_is_contiguous(&node);
}

bool is_plain_cache_write(const ggml_tensor& node) {
  return node.op == GGML_OP_SET_ROWS && views_cells(node) && node.src[0]->type == GGML_TYPE_F32 &&
         node.src[0]->nb[0] == sizeof(float) && ggml_is_matrix(node.src[0]) &&
         is_input(node.src[1], GGML_TYPE_I64);
}

bool is_plain_attention(const ggml_tensor& node) {
  if (node.op != GGML_OP_FLASH_ATTN_EXT) {
    return false;
  }
  const ggml_tensor& queries = *node.src[kQueries];
  const ggml_tensor& keys = *node.src[kKeys];
  const ggml_tensor& values = *node.src[kValues];
  const ggml_tensor* mask = node.src[kMask];
  const ggml_tensor* lists = node.src[kCellLists];
  const bool no_extras = node.src[kSinks] == nullptr && parameter(node, kAlibiBias) == 0 &&
                         parameter(node, kSoftCap) == 0;
  const bool known_cache = views_heads(keys) && views_heads(values) && keys.ne[2] == values.ne[2];
  const bool known_mask = is_input(mask, GGML_TYPE_F16) && mask->ne[1] == queries.ne[1] &&
                          mask->ne[2] == 1 && mask->ne[3] == queries.ne[3] &&
                          (lists == nullptr || is_input(lists, GGML_TYPE_I32));
  const bool known_queries = queries.type == GGML_TYPE_F32 && queries.nb[0] == sizeof(float) &&
                             queries.nb[3] == queries.nb[1] * queries.ne[1];
  return no_extras && known_cache && known_mask && known_queries;
}

bool touches_cache(const ggml_tensor& node) {
  return !is_among(node, kViews) &&
         (lies_in_cache(&node) || std::ranges::any_of(node.src, lies_in_cache));
}

bool treats_rows_alike(const ggml_tensor& node) {
  return is_among(node, kViews) || is_among(node, kRowByRow);
}

float attention_scale(const ggml_tensor& node) { return parameter(node, kScale); }

CellMask cell_mask(const ggml_tensor& node) {
  const ggml_tensor* mask = node.src[kMask];
  const ggml_tensor* lists = node.src[kCellLists];
  return {.entries = static_cast<const std::uint16_t*>(mask->data),
          .cells = lists != nullptr ? static_cast<const std::int32_t*>(lists->data) : nullptr,
          .columns = static_cast<int>(mask->ne[0]),
          .tokens = static_cast<int>(ggml_nrows(mask)),
          .slices = static_cast<int>(mask->ne[3])};
}

} // namespace ssd::kernels
