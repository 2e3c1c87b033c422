#include "kernels/adapter.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

namespace ssd::kernels {

bool is_of_an_adapter(const ggml_tensor& weights) {
  const std::string_view name = weights.name;
  return name.ends_with(".lora_a") || name.ends_with(".lora_b");
}

AdapterMatrix::AdapterMatrix(const ggml_tensor& weights)
    : rows_(static_cast<int>(weights.ne[1])), depth_(static_cast<int>(weights.ne[0])),
      values_(start_of(static_cast<int>(weights.ne[2]), 0)) {
  std::vector<float> floats(depth_);
  for (int index = 0; index < ggml_nrows(&weights); ++index) {
    const void* source = static_cast<const std::byte*>(weights.data) + index * weights.nb[1];
    if (weights.type == GGML_TYPE_F32) {
      std::memcpy(floats.data(), source, weights.nb[1]);
    } else {
      ggml_get_type_traits(weights.type)->to_float(source, floats.data(), depth_);
    }
    const int row = index % rows_;
    float* lane = &values_[start_of(index / rows_, row / kPanelRows) + row % kPanelRows];
    for (std::size_t at = 0; at < floats.size(); ++at) {
      lane[at * kPanelRows] = floats[at];
    }
  }
}

std::size_t AdapterMatrix::start_of(int expert, int panel) const {
  return (static_cast<std::size_t>(expert) * panels() + panel) * depth_ * kPanelRows;
}

void AdapterMatrix::multiply(int expert, int panel, const float* column, float* out) const {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  const auto* weights = reinterpret_cast<const Four*>(&values_[start_of(expert, panel)]);
  Four sums[kPanelRows / 4] = {}; // NOLINT(*-avoid-c-arrays): a template would drop the attributes
  for (const float value : std::span(column, depth_)) {
    for (Four& sum : sums) {
      sum += *weights++ * value;
    }
  }
  const int first = panel * kPanelRows;
  std::memcpy(out + first, sums, sizeof(float) * std::min(kPanelRows, rows_ - first));
}

AdapterProduct::AdapterProduct(const AdapterMatrix& matrix, const FloatColumns& in,
                               const Routing& routing, float* out)
    : matrix_(matrix), in_(in), routing_(routing),
      outputs_(routing.experts != nullptr ? routing.tokens * routing.per_token : in.count),
      out_(out) {}

// An item is one panel times one column.
Items AdapterProduct::begin(int /*thread*/, int /*threads*/) {
  constexpr int kDepthAtOnce = 1 << 14;
  return {.count = matrix_.panels() * outputs_,
          .most_at_once = std::max(1, kDepthAtOnce / matrix_.depth())};
}

void AdapterProduct::run(int begin, int end, int /*thread*/) {
  for (int item = begin; item < end; ++item) {
    const int output = item % outputs_;
    int expert = 0;
    if (routing_.experts != nullptr) {
      expert = routing_.experts[output / routing_.per_token * routing_.token_stride +
                                output % routing_.per_token];
    }
    const int input = output / (outputs_ / in_.count);
    matrix_.multiply(expert, item / outputs_, in_.data + input * in_.stride,
                     out_ + static_cast<std::size_t>(output) * matrix_.rows());
  }
}

} // namespace ssd::kernels
