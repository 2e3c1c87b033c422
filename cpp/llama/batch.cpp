#include "llama/batch.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "llama/internals.h"

namespace ssd::llama {

llama_embd row_of(const SharedState& state, std::span<const float> zeros) {
  const std::span<const float> values = state ? state->values : zeros;
  return {.data = values.data(), .n_rows = 1, .n_embd = values.size()};
}

Batch::Batch(llama_context& context, const BatchStyle& style)
    : context_(context), style_(style), batch_(llama_batch_ext_init(&context)),
      zeros_(style.state_width > 0 ? style.state_width
                                   : llama_model_n_embd_out(llama_get_model(&context))) {
  if (style.ids() > static_cast<int>(llama_n_seq_max(&context))) {
    allow_sequences(*batch_, context, style.ids());
  }
}

int Batch::process(std::span<const Input> inputs) {
  llama_batch_ext_clear(batch_.get());
  const int padded = choose_size(inputs);
  std::bitset<kMaxSequences> used;
  std::vector<int> ids;
  for (Input input : inputs) {
    ids.clear();
    for (int sequence = 0; sequence < style_.sequences; ++sequence) {
      for (int copy = 0; input.sequences[sequence] && copy < style_.ids_per_sequence; ++copy) {
        ids.push_back(style_.id(sequence, copy));
      }
    }
    input.wants_logits = input.wants_logits || padded > 0;
    add(input, ids);
    used |= input.sequences;
  }

  // llama.cpp reuses a graph only for the same number of sequences. With more sequences than tokens
  // it also never splits the batch by sequence, which would need another graph.
  ids.resize(padded > 0 ? style_.fillers_for(padded - 1 - static_cast<int>(used.count())) : 0);
  std::iota(ids.begin(), ids.end(), style_.first_filler());
  // The number of outputs must stay the same too, which is why fillers have logits.
  for (int position = 0; position < padded - length_of(inputs); ++position) {
    add({.token = inputs.front().token, .position = position, .sequences = 0, .wants_logits = true},
        ids);
  }

  const int status = llama_process(&context_, LLAMA_PROCESS_TYPE_DECODE, batch_.get());
  llama_synchronize(&context_);
  for (const int id : ids) {
    llama_memory_seq_rm(llama_get_memory(&context_), id, -1, -1);
  }
  return status;
}

void Batch::add(const Input& input, std::span<const int> ids) {
  const llama_embd state = row_of(input.state, zeros_);
  const int index = style_.states_replace_tokens
                        ? llama_batch_ext_add_embd(batch_.get(), ids.front(), state)
                        : llama_batch_ext_add_token(batch_.get(), ids.front(), input.token);
  // In a model that rotates in sections, an input that is no token has a position for each.
  const std::array positions{input.position, input.position, input.position, 0};
  const auto join = [&](int id) { return llama_batch_ext_add_seq(batch_.get(), index, id); };
  if (index < 0 || !std::ranges::all_of(ids.subspan(1), join) ||
      !llama_batch_ext_set_pos(batch_.get(), index, positions.data()) ||
      !llama_batch_ext_set_output_logits(batch_.get(), index, input.wants_logits) ||
      (style_.set_state != nullptr && !style_.set_state(batch_.get(), index, state))) {
    throw std::runtime_error("llama.cpp refused token " + std::to_string(input.token));
  }
}

// Returns zero for a batch that is not padded.
int Batch::choose_size(std::span<const Input> inputs) {
  const int count = length_of(inputs);
  // A draft's step may begin by prefilling a few tokens, but a proposal has logits for all.
  const bool is_proposal = style_.padding == Padding::Proposals;
  const bool reads = !(is_proposal ? inputs.front() : inputs.back()).wants_logits;
  if (style_.padding == Padding::None || reads || count >= kLargestPadded) {
    held_ = {};
    return 0;
  }
  // Plain decoding already has one shape.
  return held_.next(is_proposal && count == 1 ? 0 : padded_size(count));
}

} // namespace ssd::llama
