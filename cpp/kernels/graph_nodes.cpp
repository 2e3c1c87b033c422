#include "kernels/graph_nodes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

namespace ssd::kernels {
namespace {

enum AttentionParameter : std::uint8_t { kScale, kAlibiBias, kSoftCap };

constexpr std::array kViews{GGML_OP_NONE, GGML_OP_VIEW, GGML_OP_RESHAPE, GGML_OP_PERMUTE,
                            GGML_OP_TRANSPOSE};
constexpr std::array kLight{GGML_OP_ADD,    GGML_OP_ADD_ID,   GGML_OP_ARGSORT,  GGML_OP_CLAMP,
                            GGML_OP_CONCAT, GGML_OP_CONT,     GGML_OP_CPY,      GGML_OP_DIV,
                            GGML_OP_FILL,   GGML_OP_GET_ROWS, GGML_OP_GLU,      GGML_OP_L2_NORM,
                            GGML_OP_MUL,    GGML_OP_NORM,     GGML_OP_REPEAT,   GGML_OP_RMS_NORM,
                            GGML_OP_ROPE,   GGML_OP_SCALE,    GGML_OP_SET_ROWS, GGML_OP_SQR,
                            GGML_OP_SQRT,   GGML_OP_SUB,      GGML_OP_SUM_ROWS, GGML_OP_UNARY};

bool is_among(const ggml_tensor& node, std::span<const ggml_op> ops) {
  return std::ranges::find(ops, node.op) != ops.end();
}

float parameter(const ggml_tensor& node, AttentionParameter index) {
  return std::bit_cast<float>(node.op_params[index]);
}

bool is_input(const ggml_tensor* tensor, ggml_type type) {
  return tensor != nullptr && tensor->op == GGML_OP_NONE && tensor->type == type &&
         tensor->data != nullptr && ggml_is_contiguous(tensor);
}

// llama.cpp spreads the outliers of a quantized cache by a fast Hadamard transform.
bool is_rotation(const ggml_tensor& node) {
  return node.op == GGML_OP_MUL_MAT && node.op_params[1] == GGML_HINT_SRC0_IS_HADAMARD;
}

// A view whose rows are the cache's cells, from the first on.
bool views_cells(const ggml_tensor& view) {
  const ggml_tensor* cache = view.view_src;
  return cache != nullptr && lies_in_cache(cache) &&
         (cache->type == GGML_TYPE_F16 || cache->type == GGML_TYPE_Q8_0) && ggml_is_matrix(cache) &&
         view.data == cache->data && view.nb[0] == cache->nb[0] && view.nb[1] == cache->nb[1] &&
         view.ne[0] * view.ne[2] == cache->ne[0] && view.ne[3] == 1;
}

bool views_heads(const ggml_tensor& view) {
  return views_cells(view) && view.ne[0] % kHeadUnit == 0 && view.ne[0] <= kLargestHead &&
         view.nb[2] == ggml_row_size(view.type, view.ne[0]);
}

bool overlap(const ggml_tensor& a, const ggml_tensor* b) {
  const auto begin = [](const ggml_tensor& t) { return reinterpret_cast<std::uintptr_t>(t.data); };
  return b != nullptr && begin(a) < begin(*b) + ggml_nbytes(b) &&
         begin(*b) < begin(a) + ggml_nbytes(&a);
}

bool reads(const ggml_tensor& node, const ggml_tensor& memory) {
  return std::ranges::any_of(node.src, [&](const auto* source) { return overlap(memory, source); });
}

} // namespace

const ggml_tensor* base_of(const ggml_tensor* tensor) {
  return tensor != nullptr && tensor->view_src != nullptr ? tensor->view_src : tensor;
}

bool lies_in_cache(const ggml_tensor* tensor) {
  const ggml_tensor* base = base_of(tensor);
  return base != nullptr && base->op == GGML_OP_NONE &&
         std::string_view(base->name).starts_with("cache_") &&
         std::string_view(base->name).find("_rot_") == std::string_view::npos;
}

ggml_backend_dev_t accelerator() {
  return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_ACCEL);
}

// The scheduler has put each result in the memory of the device that computes it.
bool runs_on_host(const ggml_tensor& node) {
  return node.buffer != nullptr && ggml_backend_buffer_is_host(node.buffer);
}

bool needs_computing(const ggml_tensor& node) {
  return (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && !is_among(node, kViews) &&
         !ggml_is_empty(&node);
}

bool is_plain_product(const ggml_tensor& node) {
  if ((node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) || is_rotation(node)) {
    return false;
  }
  const ggml_tensor& in = *node.src[1];
  const bool known_shape =
      node.op == GGML_OP_MUL_MAT
          ? ggml_is_matrix(node.src[0])
          : node.src[2]->nb[0] == sizeof(std::int32_t) && (in.ne[1] == 1 || in.ne[1] == node.ne[1]);
  return known_shape && in.type == GGML_TYPE_F32 && in.nb[0] == sizeof(float) &&
         (ggml_is_matrix(&in) || ggml_is_contiguous(&in)) && node.type == GGML_TYPE_F32 &&
         ggml_is_contiguous(&node);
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
  const bool known_cache = views_heads(keys) && views_heads(values) && keys.ne[2] == values.ne[2] &&
                           keys.type == values.type && keys.view_src != values.view_src;
  const bool known_mask = is_input(mask, GGML_TYPE_F16) && mask->ne[1] == queries.ne[1] &&
                          mask->ne[2] == 1 && mask->ne[3] == queries.ne[3] &&
                          (lists == nullptr || is_input(lists, GGML_TYPE_I32));
  const bool known_queries = queries.type == GGML_TYPE_F32 && queries.nb[0] == sizeof(float) &&
                             queries.nb[3] == queries.nb[1] * queries.ne[1];
  return parameter(node, kAlibiBias) == 0 && known_cache && known_mask && known_queries;
}

// With a mask, a softmax is part of attention, and its rows grow with the cache.
bool is_light(const ggml_tensor& node) {
  return is_among(node, kLight) || is_rotation(node) ||
         (node.op == GGML_OP_SOFT_MAX && node.src[1] == nullptr && node.src[2] == nullptr);
}

bool touches_cache(const ggml_tensor& node) {
  return lies_in_cache(&node) || std::ranges::any_of(node.src, lies_in_cache);
}

// llama.cpp gives a result the memory of others that it no longer needs.
bool must_follow(const ggml_tensor& later, const ggml_tensor& earlier) {
  return overlap(later, &earlier) || reads(later, earlier) || reads(earlier, later);
}

FloatColumns columns_of(const ggml_tensor& node) {
  const ggml_tensor& in = *node.src[1];
  return {.data = static_cast<const float*>(in.data),
          .depth = static_cast<int>(in.ne[0]),
          .count = static_cast<int>(ggml_nrows(&in)),
          .stride =
              ggml_is_matrix(&in) ? in.nb[1] / sizeof(float) : static_cast<std::size_t>(in.ne[0])};
}

Routing routing_of(const ggml_tensor& node) {
  if (node.op != GGML_OP_MUL_MAT_ID) {
    return {};
  }
  const ggml_tensor& experts = *node.src[2];
  return {.experts = static_cast<const std::int32_t*>(experts.data),
          .token_stride = experts.nb[1] / sizeof(std::int32_t),
          .tokens = static_cast<int>(experts.ne[1]),
          .per_token = static_cast<int>(experts.ne[0])};
}

float soft_cap_of(const ggml_tensor& node) { return parameter(node, kSoftCap); }

AttentionInputs attention_inputs(const ggml_tensor& node, const Cache& keys, const Cache& values) {
  const auto data_of = [&](AttentionSource source) {
    return node.src[source] != nullptr ? node.src[source]->data : nullptr;
  };
  const ggml_tensor& queries = *node.src[kQueries];
  const ggml_tensor& mask = *node.src[kMask];
  return {.queries = static_cast<const float*>(queries.data),
          .query_token_stride = queries.nb[1] / sizeof(float),
          .query_head_stride = queries.nb[2] / sizeof(float),
          .heads = static_cast<int>(queries.ne[2]),
          .keys = &keys,
          .values = &values,
          .mask = {.entries = static_cast<const std::uint16_t*>(mask.data),
                   .cells = static_cast<const std::int32_t*>(data_of(kCellLists)),
                   .columns = static_cast<int>(mask.ne[0]),
                   .tokens = static_cast<int>(ggml_nrows(&mask)),
                   .slices = static_cast<int>(mask.ne[3])},
          .scale = parameter(node, kScale),
          .soft_cap = soft_cap_of(node),
          .sinks = static_cast<const float*>(data_of(kSinks)),
          .out = static_cast<float*>(node.data)};
}

} // namespace ssd::kernels
