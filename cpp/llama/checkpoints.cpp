#include "llama/checkpoints.h"

#include <utility>

namespace ssd::llama {
namespace {

constexpr llama_state_seq_flags kRecurrentPart = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;

} // namespace

void Checkpoints::begin_pass(std::span<const Input> batch) {
  const Input& first = batch.front();
  if (first.wants_logits && batch.size() > 1 + llama_n_rs_seq(&context_)) {
    save(round_, first.position);
  } else if (!first.wants_logits && first.position != round_.length) {
    save(prompt_, first.position);
  }
  spoilt_ = true;
}

int Checkpoints::truncate(int length) {
  for (Checkpoint* checkpoint : {&prompt_, &round_}) {
    checkpoint->length = checkpoint->length <= length ? checkpoint->length : 0;
  }
  if (!std::exchange(spoilt_, false) && cut_to(length)) {
    return length;
  }
  if (const Checkpoint& latest = round_.length > prompt_.length ? round_ : prompt_;
      latest.length > 0 && restore(latest)) {
    return latest.length;
  }
  prompt_.length = round_.length = 0;
  llama_memory_clear(llama_get_memory(&context_), false);
  return 0;
}

void Checkpoints::save(Checkpoint& checkpoint, int length) {
  if (length == 0 || length == checkpoint.length) {
    return;
  }
  auto& state = checkpoint.state;
  checkpoint.length = 0;
  state.resize(llama_state_seq_get_size_ext(&context_, 0, kRecurrentPart));
  if (llama_state_seq_get_data_ext(&context_, state.data(), state.size(), 0, kRecurrentPart) > 0) {
    checkpoint.length = length;
  }
}

bool Checkpoints::restore(const Checkpoint& checkpoint) {
  const auto& [length, state] = checkpoint;
  return llama_state_seq_set_data_ext(&context_, state.data(), state.size(), 0, kRecurrentPart) >
             0 &&
         cut_to(length);
}

// Going on from the wrong position would silently drop or repeat tokens.
bool Checkpoints::cut_to(int length) {
  llama_memory_t memory = llama_get_memory(&context_);
  return llama_memory_seq_rm(memory, 0, length, -1) &&
         llama_memory_seq_pos_max(memory, 0) == length - 1;
}

} // namespace ssd::llama
