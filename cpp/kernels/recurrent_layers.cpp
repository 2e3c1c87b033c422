#include "kernels/recurrent_layers.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "kernels/graph_nodes.h"

namespace ssd::kernels {
namespace {

constexpr int kTokensPerItem = 16; // A thread takes about this many steps' worth of work at once.

// Returns the state that a tensor views, or was gathered from, or null. It follows sources and not
// operations, because the first node of a program has lost its own.
const ggml_tensor* state_behind(const ggml_tensor* tensor) {
  const ggml_tensor* base = base_of(tensor);
  if (base == nullptr || is_state(base)) {
    return base;
  }
  const bool gathers = base->src[1] != nullptr && base->src[1]->type == GGML_TYPE_I32;
  return gathers && is_state(base_of(base->src[0])) ? base_of(base->src[0]) : nullptr;
}

// Returns the state that a convolution or a scan carries, or null for any other node.
const ggml_tensor* state_carried_by(const ggml_tensor& node) {
  constexpr int kDeltaNetState = 5;
  switch (node.op) {
  case GGML_OP_SSM_CONV:
    return state_behind(node.src[0]->src[0]);
  case GGML_OP_SSM_SCAN:
    return state_behind(node.src[0]);
  case GGML_OP_GATED_DELTA_NET:
    return state_behind(node.src[kDeltaNetState]);
  default:
    return nullptr;
  }
}

// llama.cpp joins a convolution's state to its transposed inputs.
bool joins_inputs(const ggml_tensor& node) {
  return node.op == GGML_OP_CONCAT && node.op_params[0] == 0 &&
         state_behind(node.src[0]) != nullptr && node.src[1]->type == GGML_TYPE_F32 &&
         node.src[1]->nb[1] == sizeof(float);
}

class SerialStage final : public Stage {
public:
  explicit SerialStage(std::function<void()> work) : work_(std::move(work)) {}

  Items begin(int /*thread*/, int /*threads*/) override {
    work_();
    return {};
  }
  void run(int /*begin*/, int /*end*/, int /*thread*/) override {}

private:
  std::function<void()> work_;
};

// The inputs' memory may be given to another node before the convolution runs, so they are copied.
void copy_inputs(const ggml_tensor& inputs, float* to) {
  for (std::int64_t token = 0; token < inputs.ne[0]; ++token) {
    const std::byte* row = static_cast<const std::byte*>(inputs.data) + token * inputs.nb[0];
    to = std::copy_n(reinterpret_cast<const float*>(row), inputs.ne[1], to);
  }
}

} // namespace

bool is_state(const ggml_tensor* tensor) {
  const std::string_view name = tensor != nullptr && tensor->op == GGML_OP_NONE ? tensor->name : "";
  return name.starts_with("cache_r_l") || name.starts_with("cache_s_l");
}

bool touches_state(const ggml_tensor& node) {
  return state_behind(&node) != nullptr || state_carried_by(node) != nullptr ||
         std::ranges::any_of(node.src, [](const auto* source) { return state_behind(source); });
}

// An item is one part of the layer, on one walk.
class RecurrentLayers::Walking final : public Stage {
public:
  Walking(RecurrentLayers& all, Layer& layer, const ggml_tensor& node)
      : all_(all), layer_(layer), node_(node), parts_(layer.recurrence->parts()) {}

  Items begin(int /*thread*/, int /*threads*/) override {
    layer_.has_run = true;
    const std::vector<Walk>& walks = all_.plan.walks;
    return {.count = parts_ * static_cast<int>(walks.size()),
            .most_at_once = kTokensPerItem / static_cast<int>(walks.front().steps.size())};
  }

  void run(int begin, int end, int thread) override {
    for (int item = begin; item < end; ++item) {
      const Walk& walk = all_.plan.walks[item / parts_];
      layer_.recurrence->follow(walk, static_cast<int>(walk.steps.size()), item % parts_, &node_,
                                all_.workspaces_[thread]);
    }
  }

private:
  RecurrentLayers& all_;
  Layer& layer_;
  const ggml_tensor& node_;
  int parts_;
};

void RecurrentLayers::survey(const ggml_tensor& node) {
  const ggml_tensor* state = state_carried_by(node);
  if (state == nullptr) {
    has_other_use_ = has_other_use_ || (state_behind(&node) == nullptr && !joins_inputs(node));
    return;
  }
  std::unique_ptr<Recurrence> recurrence = node.op == GGML_OP_SSM_CONV
                                               ? make_convolution(node, floats_)
                                               : make_scan(kernels_, node, floats_);
  if (!recurrence || layers_.contains(state)) {
    has_other_use_ = true;
    return;
  }
  floats_.state += in_whole_lines(recurrence->floats().state);
  floats_.record += in_whole_lines(recurrence->floats().record);
  layers_[state].recurrence = std::move(recurrence);
  release_pages({static_cast<const std::byte*>(state->data), ggml_nbytes(state)});
}

bool RecurrentLayers::are_covered() const {
  return !has_other_use_ && std::ranges::all_of(layers_, [](const auto& layer) {
    return layer.second.recurrence->passes_check();
  });
}

std::unique_ptr<Stage> RecurrentLayers::stage_for(const ggml_tensor& node) {
  if (const ggml_tensor* state = state_carried_by(node)) {
    return std::make_unique<Walking>(*this, layers_.at(state), node);
  }
  if (joins_inputs(node)) {
    return std::make_unique<SerialStage>(
        [&node] { copy_inputs(*node.src[1], static_cast<float*>(node.data)); });
  }
  return std::make_unique<SerialStage>([] {});
}

void RecurrentLayers::begin_pass(int threads) {
  for (auto& [state, layer] : layers_) {
    layer.has_run = false;
  }
  workspaces_.resize(std::max<std::size_t>(workspaces_.size(), threads));
}

void RecurrentLayers::finish_commits() {
  for (const auto& [state, layer] : layers_) {
    for (const Walk& walk : plan.walks) {
      const bool is_behind = !layer.has_run && walk.destination == walk.source;
      for (int part = 0; is_behind && part < layer.recurrence->parts(); ++part) {
        layer.recurrence->follow(walk, walk.committed, part, nullptr, workspaces_.front());
      }
    }
  }
}

} // namespace ssd::kernels
