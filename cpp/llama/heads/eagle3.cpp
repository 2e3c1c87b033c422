// EAGLE-3 reads several layers of its target. An encoder first merges their states into one like
// those that the head predicts.
#include <algorithm>
#include <stdexcept>

#include "llama/heads/head.h"

namespace ssd::llama {
namespace {

class Eagle3 final : public HeadModel {
public:
  Eagle3(const ContextParts& parts, const ContextPlan& plan, const LlamaModel& target)
      : HeadModel(parts, plan, target),
        zeros_(taps_to_read().size() * llama_model_n_embd(target.weights().handle())) {
    llama_set_embeddings_nextn(&context()->handle(), true, true);
  }

protected:
  bool process(std::span<const Input> batch, const Interrupt& interrupt) override {
    std::vector<Input> inputs(batch.begin(), batch.end());
    // The graph has logits for every input, whichever are asked for.
    const bool wants_logits = std::ranges::any_of(batch, &Input::wants_logits);
    for (Input& input : inputs) {
      input.wants_logits = wants_logits;
    }
    return context()->run(
               inputs, [&] { return encode(inputs); }, interrupt) &&
           LlamaModel::process(inputs, interrupt);
  }

private:
  // Replaces the target's states in `inputs`, and returns llama.cpp's status.
  int encode(std::span<Input> inputs) {
    llama_context& head = context()->handle();
    llama_batch_ext_clear(encoded_.get());
    std::vector<Input*> replaced;
    // The encoder ignores positions, but llama.cpp still wants them to continue a sequence.
    int position = llama_memory_seq_pos_max(llama_get_memory(&head), 0);
    for (Input& input : inputs) {
      if (input.state && input.state->predicted) {
        continue;
      }
      const int index = llama_batch_ext_add_embd(encoded_.get(), 0, row_of(input.state, zeros_));
      ++position;
      if (index < 0 || !llama_batch_ext_set_pos(encoded_.get(), index, &position) ||
          !llama_batch_ext_set_output_logits(encoded_.get(), index, true)) {
        throw std::runtime_error("llama.cpp refused the target's hidden state");
      }
      replaced.push_back(&input);
    }
    const int status =
        replaced.empty() ? 0 : llama_process(&head, LLAMA_PROCESS_TYPE_ENCODE, encoded_.get());
    for (int index = 0; status == 0 && index < length_of(replaced); ++index) {
      replaced[index]->state = state(index);
    }
    return status;
  }

  std::vector<float> zeros_;
  llama_batch_ext_ptr encoded_{llama_batch_ext_init(&context()->handle())};
};

std::unique_ptr<LlamaModel> make_eagle3(const ContextParts& parts, const LlamaModel& target) {
  ContextPlan plan = plan_context(parts, Head::FromSecondToken);
  plan.params.n_outputs_max = plan.params.n_batch;
  plan.style.set_state = llama_batch_ext_set_embd_token;
  return std::make_unique<Eagle3>(parts, plan, target);
}

} // namespace

HeadKind eagle3_head() {
  return {.name = "EAGLE-3",
          .architectures = {"eagle3"},
          .extends_its_target = false,
          .target_width_key = "target_hidden_size",
          .make = make_eagle3};
}

} // namespace ssd::llama
