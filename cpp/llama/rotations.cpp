#include "llama/rotations.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace ssd::llama {

void Rotations::begin_pass(std::span<const Input> inputs) {
  overwritten_.clear();
  wanted_.clear();
  if (std::ranges::any_of(inputs, [](const Input& input) { return input.rotary.has_value(); })) {
    for (const Input& input : inputs) {
      wanted_.push_back(input.rotary.value_or(rotary_of(input.position)));
    }
  }
}

void Rotations::see(const ggml_tensor& node) {
  if (wanted_.empty() || node.op != GGML_OP_ROPE) {
    return;
  }
  // Some models rotate by a view of each section in turn.
  ggml_tensor* positions = node.src[1]->view_src != nullptr ? node.src[1]->view_src : node.src[1];
  if (std::ranges::count(overwritten_, positions) > 0) {
    return;
  }
  overwritten_.push_back(positions);
  const std::int64_t tokens = node.ne[2];
  if (positions->ne[0] != sections_ * tokens || tokens < std::ssize(wanted_)) {
    has_failed_ = true;
    return;
  }
  std::vector<std::int32_t> values(positions->ne[0]);
  for (std::int64_t section = 0; section < sections_; ++section) {
    std::ranges::transform(wanted_, values.begin() + section * tokens,
                           [&](const Rotary& rotary) { return rotary.at(section); });
  }
  ggml_backend_tensor_set(positions, values.data(), 0, ggml_nbytes(positions));
}

void Rotations::end_pass() {
  wanted_.clear();
  if (std::exchange(has_failed_, false)) {
    throw std::runtime_error("this model's positions after a picture cannot be set here");
  }
}

} // namespace ssd::llama
