// Multi-token prediction: a layer that was trained with the model, and reads its final state. Where
// there are several such layers, each was trained to guess one position further than the last.
#include <algorithm>
#include <map>
#include <string_view>

#include "llama/heads/head.h"
#include "llama/internals.h"

namespace ssd::llama {
namespace {

class Mtp : public HeadModel {
public:
  Mtp(const ContextParts& parts, const ContextPlan& plan, const LlamaModel& target)
      : HeadModel(parts, plan, target) {
    // Some families' graphs have a state for every input, and others only for the outputs. Asking
    // the first kind for the outputs' gives the wrong rows, and the second for all of them aborts.
    llama_context& head = context()->handle();
    llama_set_embeddings_nextn(&head, true, false);
    const auto has_both_rows = [](const ggml_tensor* node) {
      return std::string_view(node->name).starts_with("h_nextn") && node->ne[1] == 2;
    };
    llama_set_embeddings_nextn(&head, true, std::ranges::none_of(graph_of(head, 2), has_both_rows));
  }
};

// A pass runs one layer. So a batch goes through each layer that will later attend to it, into the
// same cells, and each guess is kept from the layer for its depth. The last layer also goes deeper.
class ChainedMtp final : public Mtp {
public:
  using Mtp::Mtp;

  [[nodiscard]] Logits logits(int index) const override { return outputs_.at(index).logits; }
  [[nodiscard]] SharedState state(int index) const override { return outputs_.at(index).state; }

protected:
  bool process(std::span<const Input> batch, const Interrupt& interrupt) override {
    const int last = llama_model_n_layer_nextn(weights().handle()) - 1;
    const auto layer_of = [&](const Input& input) {
      const bool is_ahead = input.state && input.state->predicted;
      return is_ahead ? std::min(input.position + 1 - input.settled, last) : 0;
    };
    outputs_.clear();
    std::vector<Input> inputs(batch.begin(), batch.end());
    for (int layer = layer_of(std::ranges::min(batch, {}, layer_of)); layer <= last; ++layer) {
      for (std::size_t index = 0; index < batch.size(); ++index) {
        inputs[index].wants_logits = batch[index].wants_logits && layer_of(batch[index]) == layer;
      }
      llama_set_nextn_layer_offset(&context()->handle(), layer);
      if (!LlamaModel::process(inputs, interrupt)) {
        return false;
      }
      keep_outputs(inputs);
      if (layer < last) {
        free_cells(batch);
      }
    }
    return true;
  }

private:
  struct Output {
    std::vector<float> logits;
    SharedState state;
  };

  void keep_outputs(std::span<const Input> inputs) {
    for (int index = 0; index < length_of(inputs); ++index) {
      if (inputs[index].wants_logits) {
        const std::span<const float> row = LlamaModel::logits(index).whole();
        outputs_[index] = {.logits = {row.begin(), row.end()}, .state = Mtp::state(index)};
      }
    }
  }

  void free_cells(std::span<const Input> batch) {
    for (int sequence = 0; sequence < kMaxSequences; ++sequence) {
      const auto first =
          std::ranges::find_if(batch, [&](const Input& each) { return each.sequences[sequence]; });
      if (first != batch.end()) {
        truncate(sequence, first->position);
      }
    }
  }

  std::map<int, Output> outputs_;
};

std::unique_ptr<LlamaModel> make_mtp(const ContextParts& given, const LlamaModel& target) {
  const bool is_chained = llama_model_n_layer_nextn(given.weights->handle()) > 1;
  ContextParts parts = given;
  parts.settings.steady_shapes = given.settings.steady_shapes && !is_chained;
  ContextPlan plan = plan_context(parts, Head::FromFirstToken);
  plan.params.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
  plan.style.set_state = llama_batch_ext_set_embd_state;
  // A pass runs one layer and the output, whatever else the file holds.
  const llama_model* whole = target.weights().handle();
  plan.limits.parameters =
      static_cast<double>(llama_model_n_embd(whole)) * target.limits().vocabulary +
      target.limits().parameters / llama_model_n_layer(whole);
  return is_chained ? std::make_unique<ChainedMtp>(parts, plan, target)
                    : std::make_unique<Mtp>(parts, plan, target);
}

} // namespace

// Some other families have such a layer in their files, for which llama.cpp has no graph.
HeadKind mtp_head() {
  return {.name = "MTP",
          .architectures = {"bailingmoe3", "cohere2moe", "deepseek2", "deepseek32", "deepseek4",
                            "deepseek41", "glm-dsa", "glm4moe", "glm5-next", "hy_v3", "mellum",
                            "mimo2", "nemotron_h_moe", "qwen35", "qwen35moe", "qwen3next",
                            "qwen4exp", "step35", "xing4_0"},
          .extends_its_target = true,
          .target_width_key = "embedding_length",
          .make = make_mtp};
}

} // namespace ssd::llama
