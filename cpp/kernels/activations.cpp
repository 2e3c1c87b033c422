#include "kernels/activations.h"

#include <cstdint>

namespace ssd::kernels {
namespace {

constexpr int kWidestVector = 16;

bool has_plain_rows(const ggml_tensor* tensor) {
  return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous_1(tensor);
}

bool is_unary(const ggml_tensor& node, ggml_unary_op op) {
  return node.op == GGML_OP_UNARY && ggml_get_unary_op(&node) == op;
}

float* row_in(const ggml_tensor* tensor, std::int64_t row) {
  return reinterpret_cast<float*>(static_cast<std::byte*>(tensor->data) + row * tensor->nb[1]);
}

} // namespace

bool is_activation(const ggml_tensor& node) {
  const bool is_gated = node.op == GGML_OP_GLU && ggml_get_glu_op(&node) == GGML_GLU_OP_GEGLU &&
                        node.src[1] != nullptr && has_plain_rows(node.src[1]);
  return (is_gated || is_unary(node, GGML_UNARY_OP_TANH) || is_unary(node, GGML_UNARY_OP_GELU)) &&
         node.ne[0] % kWidestVector == 0 && has_plain_rows(&node) && has_plain_rows(node.src[0]);
}

void compute_activation(const KernelSet& kernels, const ggml_tensor& node) {
  const auto size = static_cast<int>(node.ne[0]);
  for (std::int64_t row = 0; row < ggml_nrows(&node); ++row) {
    const float* in = row_in(node.src[0], row);
    if (is_unary(node, GGML_UNARY_OP_TANH)) {
      kernels.tanh(in, size, row_in(&node, row));
    } else {
      const float* factors = node.op == GGML_OP_GLU ? row_in(node.src[1], row) : nullptr;
      kernels.gelu(in, factors, size, row_in(&node, row));
    }
  }
}

} // namespace ssd::kernels
