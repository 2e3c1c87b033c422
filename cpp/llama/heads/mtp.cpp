// Multi-token prediction: a layer that was trained with the model, and reads its final state.
#include "llama/heads/head.h"

namespace ssd::llama {
namespace {

std::unique_ptr<LlamaModel> make_mtp(const ContextParts& parts, const LlamaModel& target,
                                     const Taps& taps) {
  ContextPlan plan = plan_context(parts, Head::FromFirstToken);
  plan.params.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
  plan.style.set_state = llama_batch_ext_set_embd_state;
  // A pass runs one layer and the output, whatever else the file holds.
  const llama_model* whole = target.weights().handle();
  plan.limits.parameters =
      static_cast<double>(llama_model_n_embd(whole)) * target.limits().vocabulary +
      target.limits().parameters / llama_model_n_layer(whole);
  auto head = std::make_unique<HeadModel>(parts, plan, target, taps);
  // The graph has a state for every input. Masking would give the first ones, not the wanted ones.
  llama_set_embeddings_nextn(&head->context()->handle(), true, false);
  return head;
}

} // namespace

// Only these families are tested, and llama.cpp may abort on another's head.
HeadKind mtp_head() {
  return {.name = "MTP",
          .architectures = {"qwen35", "qwen35moe", "glm4moe"},
          .extends_its_target = true,
          .target_width_key = "embedding_length",
          .make = make_mtp};
}

} // namespace ssd::llama
