#include "kernels/program.h"

#include <algorithm>

#include "kernels/graph_nodes.h"

namespace ssd::kernels {

template <class Kind, class... Arguments> Kind* Program::append(Arguments&... arguments) {
  serial_ = nullptr;
  return static_cast<Kind*>(stages_.emplace_back(std::make_unique<Kind>(arguments...)).get());
}

// Q, K and V share their input, as do gate and up. It is quantized once, and they make one stage
// if the later ones can go before the nodes in between.
void Program::add_product(const ggml_tensor& node, const PackedMatrix& matrix) {
  const auto waits_for = [&](const ggml_tensor* earlier) { return must_follow(node, *earlier); };
  const bool shares_input = node.src[1] == quantized_;
  if (!shares_input) {
    const FloatColumns columns = columns_of(node);
    quantization_ = append<Quantization>(columns, workspace_.activations);
  }
  if (!shares_input || std::ranges::any_of(since_product_, waits_for)) {
    product_ = append<Product>(*quantization_, workspace_.products);
    since_product_.clear();
  }
  product_->add(matrix, static_cast<float*>(node.data), routing_of(node));
  quantized_ = node.src[1];
  since_product_.push_back(&node);
}

bool Program::add_light(const ggml_tensor& node) {
  if (SlicedNode::suits(node)) {
    append<SlicedNode>(workspace_.backends, node);
  } else if (SerialNodes::suits(node)) {
    if (serial_ == nullptr) {
      serial_ = append<SerialNodes>(workspace_.backends);
    }
    serial_->add(node);
  } else {
    return false;
  }
  since_product_.push_back(&node);
  return true;
}

void Program::add(const ggml_tensor& node, std::unique_ptr<Stage> stage) {
  serial_ = nullptr;
  stages_.push_back(std::move(stage));
  since_product_.push_back(&node);
}

} // namespace ssd::kernels
