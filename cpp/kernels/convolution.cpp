// A short causal convolution. Its state is the last few tokens' inputs, and a record is one input.
#include <algorithm>
#include <cstring>

#include "kernels/recurrence.h"

namespace ssd::kernels {
namespace {

constexpr int kPartChannels = 1024;

class Convolution final : public Recurrence {
public:
  Convolution(const ggml_tensor& weights, RecurrentFloats offsets)
      : past_(static_cast<int>(weights.ne[0]) - 1), channels_(weights.ne[1]), offsets_(offsets),
        taps_(ggml_nelements(&weights)) {
    const auto* by_channel = static_cast<const float*>(weights.data);
    for (std::size_t i = 0; i < taps_.size(); ++i) {
      taps_[i % (past_ + 1) * channels_ + i / (past_ + 1)] = by_channel[i];
    }
  }

  [[nodiscard]] RecurrentFloats floats() const override {
    return {.state = past_ * channels_, .record = channels_};
  }
  [[nodiscard]] int parts() const override {
    return static_cast<int>((channels_ + kPartChannels - 1) / kPartChannels);
  }

  // A slot holds only pointers to its inputs, so nothing is copied until the state is stored.
  void follow(const Walk& walk, int steps, int part, const ggml_tensor* node,
              WalkWorkspace& workspace) const override {
    const std::size_t first = static_cast<std::size_t>(part) * kPartChannels;
    const std::size_t count = std::min<std::size_t>(kPartChannels, channels_ - first);
    workspace.rows.resize(static_cast<std::size_t>(walk.slots) * past_);
    const auto slot = [&](int index) { return workspace.rows.data() + index * past_; };
    for (int age = 0; age < past_; ++age) {
      slot(kSourceSlot)[age] = walk.source + offsets_.state + age * channels_ + first;
    }

    for (const Step& step : std::span(walk.steps).first(steps)) {
      float* record = step.record != nullptr ? step.record + offsets_.record + first : nullptr;
      const float* input = record;
      if (step.input != Step::kReplayed) {
        const std::size_t at = step.input * channels_ + first;
        input = static_cast<const float*>(node->src[0]->data) + at;
        convolve(slot(step.from), input, first, {static_cast<float*>(node->data) + at, count});
        if (record != nullptr) {
          std::copy_n(input, count, record);
        }
      }
      if (step.to != kNoSlot) {
        std::copy(slot(step.from) + 1, slot(step.from) + past_, slot(step.to));
        slot(step.to)[past_ - 1] = input;
      }
    }

    for (int age = 0; walk.committed > 0 && age < past_; ++age) {
      std::memmove(walk.destination + offsets_.state + age * channels_ + first,
                   slot(kDestinationSlot)[age], count * sizeof(float));
    }
  }

private:
  void convolve(const float* const* earlier, const float* input, std::size_t first,
                std::span<float> out) const {
    std::ranges::fill(out, 0);
    for (int age = 0; age <= past_; ++age) {
      const float* row = age < past_ ? earlier[age] : input;
      const float* taps = &taps_[age * channels_ + first];
      for (std::size_t i = 0; i < out.size(); ++i) {
        out[i] += row[i] * taps[i];
      }
    }
  }

  int past_; // A token's output depends on this many earlier inputs.
  std::size_t channels_;
  RecurrentFloats offsets_;
  std::vector<float> taps_; // The oldest input's weights come first, for every channel.
};

} // namespace

std::unique_ptr<Recurrence> make_convolution(const ggml_tensor& node, RecurrentFloats offsets) {
  const ggml_tensor& weights = *node.src[1];
  const bool is_plain = weights.op == GGML_OP_NONE && weights.type == GGML_TYPE_F32 &&
                        weights.ne[0] > 1 && ggml_is_contiguous(&weights);
  return is_plain ? std::make_unique<Convolution>(weights, offsets) : nullptr;
}

} // namespace ssd::kernels
