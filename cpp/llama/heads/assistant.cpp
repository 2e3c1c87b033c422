// Gemma 4's assistant has no cache of its own, and attends to its target's. So it never has a text
// to read, and it cannot run while the target changes that cache.
#include <stdexcept>

#include "llama/heads/head.h"

namespace ssd::llama {
namespace {

class Assistant final : public HeadModel {
public:
  Assistant(const ContextParts& parts, const ContextPlan& plan, const LlamaModel& target)
      : HeadModel(parts, plan, target), style_(plan.style) {
    llama_set_embeddings_nextn(&context()->handle(), true, true);
  }

  [[nodiscard]] Logits logits(int index) const override {
    return LlamaModel::logits(rows_.at(index));
  }
  [[nodiscard]] SharedState state(int index) const override {
    const int row = rows_.at(index);
    return predicted_state(context()->handle(), row, first_sequence(queries_.at(row)));
  }
  int truncate(int /*sequence*/, int length) override { return length; }
  void fork(int /*from*/, int /*to*/, int /*begin*/, int /*end*/) override {}

protected:
  // It was trained with every guess at one position: the one that follows the target's cells.
  bool process(std::span<const Input> batch, const Interrupt& interrupt) override {
    queries_.clear();
    rows_.clear();
    for (Input input : batch) {
      rows_.push_back(length_of(queries_));
      const int sequence = input.state ? input.state->sequence : 0;
      input.sequences = std::uint64_t{1} << sequence;
      input.position = 1 + llama_memory_seq_pos_max(llama_get_memory(&context()->handle()),
                                                    style_.id(sequence, 0));
      if (input.wants_logits) {
        queries_.push_back(std::move(input));
      }
    }
    return queries_.empty() || LlamaModel::process(queries_, interrupt);
  }

private:
  BatchStyle style_;
  std::vector<Input> queries_; // These are the inputs of the last pass that wanted logits.
  std::vector<int> rows_;      // Each input of that pass has its index among them.
};

std::unique_ptr<LlamaModel> make_assistant(const ContextParts& given, const LlamaModel& target) {
  if (given.kernels == nullptr && target.context()->lays_out_its_cache()) {
    throw std::runtime_error("it must run on the same kernels as its target");
  }
  ContextParts parts = given;
  parts.settings.q8_cache = target.context()->has_q8_cache();
  parts.settings.steady_shapes = false;
  ContextPlan plan = plan_context(parts, Head::FromSecondToken);
  plan.limits.drafts_ahead = false;
  plan.params.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
  plan.style.has_spare = true; // Its sequences are the target's.
  plan.params.n_seq_max = plan.style.ids();
  plan.params.n_outputs_max = std::max(plan.params.n_outputs_max, plan.params.n_seq_max);
  plan.style.set_state = llama_batch_ext_set_embd_state;
  return std::make_unique<Assistant>(parts, plan, target);
}

} // namespace

HeadKind assistant_head() {
  return {.name = "Gemma 4 assistant",
          .architectures = {"gemma4-assistant"},
          .extends_its_target = false,
          .target_width_key = "embedding_length_out",
          .make = make_assistant,
          .reads_cache_of = "gemma4"};
}

} // namespace ssd::llama
