#include "llama/batch.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "decode/picture.h"
#include "llama/internals.h"

namespace ssd::llama {

llama_embd row_of(const SharedState& state, std::span<const float> zeros) {
  const std::span<const float> values = state ? state->values : zeros;
  return {.data = values.data(), .n_rows = 1, .n_embd = values.size()};
}

Batch::Batch(llama_context& context, const BatchStyle& style, Rotations* rotations)
    : context_(context), style_(style), rotations_(rotations),
      batch_(llama_batch_ext_init(&context)),
      zeros_(style.state_width > 0 ? style.state_width
                                   : llama_model_n_embd_out(llama_get_model(&context))) {
  if (style.padding == Padding::Chains && llama_n_rs_seq(&context) == 0) {
    style_.padding = Padding::None; // This family has no snapshots.
  }
  if (style.ids() > static_cast<int>(llama_n_seq_max(&context))) {
    allow_sequences(*batch_, context, style.ids());
  }
}

int Batch::process(std::span<const Input> inputs) {
  const int padded = choose_size(inputs);
  const int for_ballast = ballast_sequences(inputs);
  const Token filler = inputs.front().token;
  if (const int status = padded > 0 ? lay_ballast(filler) : 0; status != 0) {
    return status;
  }
  llama_batch_ext_clear(batch_.get());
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

  const int fillers = padded - length_of(inputs);
  if (fillers <= 0 || style_.padding == Padding::Chains) {
    add_fillers(filler, inputs.back().position + 1, fillers, ids);
    return run(inputs);
  }

  // llama.cpp reuses a graph only for the same number of sequences. With more sequences than tokens
  // it also never splits the batch by sequence, which would need another graph.
  ids.resize(style_.fillers_for(padded - 1 - static_cast<int>(used.count())) + for_ballast);
  std::iota(ids.begin(), ids.end(), style_.first_filler());
  const int position = style_.ballast.first_position + style_.ballast.cells;
  add_fillers(filler, position, 1, ids);
  add_fillers(filler, position + 1, fillers - 1, std::span(ids).first(2)); // Each id takes time.
  const int status = run(inputs);
  for (const int id : ids) {
    llama_memory_seq_rm(llama_get_memory(&context_), id, position, -1);
  }
  return status;
}

// The number of outputs must stay the same too, which is why fillers have logits.
void Batch::add_fillers(Token token, int position, int count, std::span<const int> ids) {
  for (const int end = position + count; position < end; ++position) {
    add({.token = token, .position = position, .sequences = 0, .wants_logits = true}, ids);
  }
}

int Batch::ballast_sequences(std::span<const Input> inputs) {
  if (style_.ballast.cells == 0) {
    return 0;
  }
  int stored = 0;
  for (int index = 0; index < style_.prefix_cache_sequences; ++index) {
    stored += 1 + llama_memory_seq_pos_max(llama_get_memory(&context_),
                                           style_.id(style_.sequences + index, 0));
  }
  return gauge_.sequences_for(style_.ballast, inputs, stored);
}

int Batch::lay_ballast(Token token) {
  const auto& [sequences, cells, first_position, window_cells] = style_.ballast;
  llama_memory_t memory = llama_get_memory(&context_);
  const int first = style_.first_filler();
  if (cells == 0 || llama_memory_seq_pos_max(memory, style_.ids() - 1) >= 0) {
    return 0;
  }
  for (int id = first; id < style_.ids(); ++id) { // An earlier try may have been cut short.
    llama_memory_seq_rm(memory, id, -1, -1);
  }
  const std::array ids{first, first + 1};
  const int end = first_position + cells;
  llama_batch_ext_clear(batch_.get());
  for (int position = first_position; position < end; ++position) {
    add({.token = token, .position = position, .sequences = 0, .wants_logits = false}, ids);
  }
  if (const int status = run(); status != 0) {
    return status;
  }
  // llama.cpp counts a window's cells one by one, so that cache gets no more than it needs. The
  // ends stay, because sequences that share a token must span the same positions.
  llama_memory_t windows = window_cache_of(memory);
  for (int id = first + length_of(ids); id < style_.ids(); ++id) {
    llama_memory_seq_cp(memory, first, id, -1, -1);
    if (windows != nullptr && (id - first) * cells > window_cells) {
      llama_memory_seq_rm(windows, id, first_position + 1, end - 1);
    }
  }
  return 0;
}

// The batch begins with `inputs`, or holds only ballast.
int Batch::run(std::span<const Input> inputs) {
  const bool was_causal = llama_get_causal_attn(&context_);
  llama_set_causal_attn(&context_, was_causal && (inputs.empty() || inputs.front().is_causal));
  if (rotations_ != nullptr) {
    rotations_->begin_pass(inputs);
  }
  const int status = llama_process(&context_, LLAMA_PROCESS_TYPE_DECODE, batch_.get());
  llama_synchronize(&context_);
  llama_set_causal_attn(&context_, was_causal);
  if (rotations_ != nullptr) {
    rotations_->end_pass();
  }
  return status;
}

void Batch::add(const Input& input, std::span<const int> ids) {
  const llama_embd state = row_of(input.state, zeros_);
  const int index = style_.states_replace_tokens || is_a_row(input.token)
                        ? llama_batch_ext_add_embd(batch_.get(), ids.front(), state)
                        : llama_batch_ext_add_token(batch_.get(), ids.front(), input.token);
  // In a model that rotates in sections, an input that is no token has a position for each.
  const Rotary positions = rotary_of(input.position);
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
  const bool is_proposal = style_.padding != Padding::DraftSteps;
  const bool reads = !(is_proposal ? inputs.front() : inputs.back()).wants_logits;
  // Fillers could not be taken back from a chain that is longer than its snapshots reach.
  const int limit = style_.padding == Padding::Chains
                        ? 1 + static_cast<int>(llama_n_rs_seq(&context_))
                        : kLargestPadded;
  if (style_.padding == Padding::None || reads || count >= limit) {
    held_ = {};
    return 0;
  }
  // Plain decoding already has one shape.
  return held_.next(is_proposal && count == 1 ? 0 : padded_size(count));
}

} // namespace ssd::llama
