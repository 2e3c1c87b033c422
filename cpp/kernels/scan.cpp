// A gated delta net, or Mamba-2. Each head's state is a matrix, which a token first decays and then
// adds the outer product of its key and an update to. A record is that key, update and decay.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/recurrence.h"
#include "kernels/self_check.h"

namespace ssd::kernels {
namespace {

// These are the sources of GGML_OP_GATED_DELTA_NET, and of GGML_OP_SSM_SCAN.
enum DeltaSource : std::uint8_t { kDeltaQueries, kDeltaKeys, kDeltaValues, kLogDecays, kBetas };
enum MambaSource : std::uint8_t { kMambaValues = 1, kTimeSteps, kRates, kMambaKeys, kMambaQueries };

const float* element(const ggml_tensor* tensor, int row, int slice) {
  return reinterpret_cast<const float*>(static_cast<const std::byte*>(tensor->data) +
                                        row * tensor->nb[1] + slice * tensor->nb[2]);
}

class Scan final : public Recurrence {
public:
  Scan(const KernelSet& kernels, const ggml_tensor& keys, const ggml_tensor& values,
       bool is_delta_net, RecurrentFloats offsets)
      : kernels_(fitting(&kernels, static_cast<int>(values.ne[0]))),
        key_size_(static_cast<int>(keys.ne[0])), key_heads_(static_cast<int>(keys.ne[1])),
        value_size_(static_cast<int>(values.ne[0])), heads_(static_cast<int>(values.ne[1])),
        is_delta_net_(is_delta_net), offsets_(offsets) {}

  [[nodiscard]] RecurrentFloats floats() const override {
    return {.state = heads_ * state_floats(), .record = heads_ * record_floats()};
  }
  [[nodiscard]] int parts() const override { return heads_; }
  [[nodiscard]] bool passes_check() const override {
    return scans_rightly(kernels_, key_size_, value_size_, is_delta_net_);
  }

  void follow(const Walk& walk, int steps, int head, const ggml_tensor* node,
              WalkWorkspace& workspace) const override {
    workspace.steps.clear();
    for (const Step& step : std::span(walk.steps).first(steps)) {
      workspace.steps.push_back(scan_step(step, head, node));
    }
    workspace.strips.reserve(sizeof(float) * walk.slots * key_size_ * kWidestStrip);
    const std::size_t state = offsets_.state + head * state_floats();
    kernels_.scan({.source = walk.source + state,
                   .destination = walk.committed > 0 ? walk.destination + state : nullptr,
                   .scratch = reinterpret_cast<float*>(workspace.strips.data()),
                   .steps = workspace.steps.data(),
                   .step_count = steps,
                   .key_size = key_size_,
                   .value_size = value_size_,
                   .corrects = is_delta_net_,
                   .scale = is_delta_net_ ? 1 / std::sqrt(static_cast<float>(value_size_)) : 1});
  }

private:
  [[nodiscard]] std::size_t state_floats() const {
    return static_cast<std::size_t>(key_size_) * value_size_;
  }
  [[nodiscard]] std::size_t record_floats() const {
    return in_whole_lines(value_size_ + key_size_ + 1);
  }

  [[nodiscard]] ScanStep scan_step(const Step& step, int head, const ggml_tensor* node) const {
    ScanStep own;
    if (step.input != Step::kReplayed) {
      own =
          is_delta_net_ ? delta_step(*node, head, step.input) : mamba_step(*node, head, step.input);
      own.out = static_cast<float*>(node->data) +
                (static_cast<std::size_t>(step.input) * heads_ + head) * value_size_;
    }
    if (step.record != nullptr) {
      own.update = step.record + offsets_.record + head * record_floats();
      float* key = own.update + value_size_;
      float& decay = key[key_size_];
      if (step.input != Step::kReplayed) {
        std::copy_n(own.key, key_size_, key);
        decay = own.decay;
      }
      own.key = key;
      own.decay = decay;
    }
    own.from = step.from;
    own.to = step.to;
    return own;
  }

  [[nodiscard]] ScanStep delta_step(const ggml_tensor& node, int head, int token) const {
    return {.query = element(node.src[kDeltaQueries], head % key_heads_, token),
            .key = element(node.src[kDeltaKeys], head % key_heads_, token),
            .value = element(node.src[kDeltaValues], head, token),
            .decay = std::exp(*element(node.src[kLogDecays], head, token)),
            .strength = *element(node.src[kBetas], head, token)};
  }

  [[nodiscard]] ScanStep mamba_step(const ggml_tensor& node, int head, int token) const {
    constexpr float kLinearFrom = 20; // From here on, softplus rounds to its argument.
    const float raw = element(node.src[kTimeSteps], token, 0)[head];
    const float time = raw > kLinearFrom ? raw : std::log1p(std::exp(raw));
    const int group = head / (heads_ / key_heads_);
    return {.query = element(node.src[kMambaQueries], group, token),
            .key = element(node.src[kMambaKeys], group, token),
            .value = element(node.src[kMambaValues], head, token),
            .decay = std::exp(time * *element(node.src[kRates], head, 0)),
            .strength = time};
  }

  const KernelSet& kernels_;
  int key_size_;
  int key_heads_;
  int value_size_;
  int heads_;
  bool is_delta_net_;
  RecurrentFloats offsets_;
};

} // namespace

std::unique_ptr<Recurrence> make_scan(const KernelSet& kernels, const ggml_tensor& node,
                                      RecurrentFloats offsets) {
  const bool is_delta_net = node.op == GGML_OP_GATED_DELTA_NET;
  const auto source = [&](DeltaSource of_delta_net, MambaSource of_mamba) -> const ggml_tensor& {
    return is_delta_net ? *node.src[of_delta_net] : *node.src[of_mamba];
  };
  const ggml_tensor& keys = source(kDeltaKeys, kMambaKeys);
  const ggml_tensor& values = source(kDeltaValues, kMambaValues);
  const ggml_tensor& decays = source(kLogDecays, kRates);
  const bool is_plain = decays.ne[0] == 1 && decays.type == GGML_TYPE_F32 &&
                        values.ne[0] % kHeadUnit == 0 && values.ne[1] % keys.ne[1] == 0 &&
                        ggml_are_same_shape(&keys, &source(kDeltaQueries, kMambaQueries));
  return is_plain ? std::make_unique<Scan>(kernels, keys, values, is_delta_net, offsets) : nullptr;
}

} // namespace ssd::kernels
