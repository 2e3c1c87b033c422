#include "llama/model.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "llama/sequence_bytes.h"

namespace ssd::llama {

LlamaModel::LlamaModel(const ContextParts& parts, const ContextPlan& plan,
                       std::shared_ptr<Context> parent)
    : context_(std::make_shared<Context>(parts, plan.params, std::move(parent))),
      limits_(plan.limits), batch_(context_->handle(), plan.style, &context_->rotations()),
      cache_(context_->handle(), plan.style, limits_.recurrent),
      snapshots_(static_cast<int>(llama_n_rs_seq(&context_->handle()))) {
  const llama_context* context = &context_->handle();
  if (llama_get_memory(context) == nullptr ||
      (limits_.head == Head::None && !llama_get_causal_attn(context))) {
    throw std::runtime_error("it is an embedding model, which cannot write text");
  }
  // llama.cpp may have granted less than the plan asked for.
  limits_.batch = std::min(limits_.batch, static_cast<int>(llama_n_batch(context)));
  if (snapshots_ > 0) { // A padded proposal leaves room for one filler.
    limits_.proposal = std::min(limits_.proposal, snapshots_ - (batch_.held_size() ? 1 : 0));
  }
}

void LlamaModel::give_states_for(const LlamaModel* draft) {
  if (const Taps wanted = draft != nullptr ? draft->taps_to_read() : Taps();
      wanted != given_taps_) {
    set_taps(context_->handle(), given_taps_, false);
    set_taps(context_->handle(), wanted, true);
    given_taps_ = wanted;
  }
}

bool LlamaModel::evaluate(std::span<const Input> batch, const Interrupt& interrupt) {
  const std::unique_lock lock = context_->begin_pass();
  if (limits_.sequences == 1) {
    rollback_.begin_pass(batch, snapshots_);
  }
  last_sequences_.resize(batch.size());
  std::ranges::transform(batch, last_sequences_.begin(), first_sequence);
  const bool finished = process(batch, interrupt);
  if (finished) {
    const bool has_fillers = limits_.sequences == 1 && held_size() > length_of(batch);
    rollback_.end_pass(has_fillers ? std::optional(batch.back().position + 1) : std::nullopt);
  }
  is_prefilling_ = is_prefilling_ || !batch.front().wants_logits;
  if (batch.back().wants_logits && std::exchange(is_prefilling_, false)) {
    context_->release_lent_weights();
  }
  return finished;
}

bool LlamaModel::process(std::span<const Input> batch, const Interrupt& interrupt) {
  return context_->run(batch, [&] { return batch_.process(batch); }, interrupt);
}

SharedState LlamaModel::state(int index) const {
  return given_taps_.empty()
             ? nullptr
             : tapped_state(context_->handle(), given_taps_, index, last_sequences_.at(index));
}

std::string LlamaModel::saved_form() const {
  return context_->kernels_name() + (context_->lays_out_its_cache() ? ", our cells" : "") +
         (context_->has_q8_cache() ? ", 8 bits" : "") + (has_state() ? ", states" : "") +
         (limits_.recurrent ? " of whole sequences" : "");
}

// llama.cpp saves no cell that lies outside the window of the last one.
int LlamaModel::block() const {
  const int window = llama_model_n_swa(weights().handle());
  return window > 0 && !has_state() ? std::min(window, kSavedBlock) : kSavedBlock;
}

Bytes LlamaModel::save_cells(int sequence, int begin, int end) {
  if (limits_.recurrent) {
    return {};
  }
  CacheState::Spare spare(cache_);
  spare.borrow(sequence, begin, end);
  return save_sequence(*context_, BatchStyle::kSpare, LLAMA_STATE_SEQ_FLAGS_NONE);
}

bool LlamaModel::restore_cells(const Continuation& more, std::span<const std::byte> saved) {
  if (limits_.recurrent) {
    return true;
  }
  CacheState::Spare spare(cache_);
  const bool restored =
      restore_sequence(*context_, BatchStyle::kSpare, LLAMA_STATE_SEQ_FLAGS_NONE, saved);
  spare.hand_to(more.sequence, more.begin, more.end());
  return restored;
}

int LlamaModel::savable_state(int sequence, int length) const {
  const int held = rollback_.fillers_from().value_or(cache_.lengths()[sequence]);
  return held <= length ? held : 0;
}

Bytes LlamaModel::save_state(int sequence, int /*length*/) {
  rollback_.drop_fillers();
  return save_sequence(*context_, sequence, LLAMA_STATE_SEQ_FLAGS_NONE);
}

bool LlamaModel::restore_state(const Continuation& restored, std::span<const std::byte> saved) {
  rollback_.to(restored.sequence, 0);
  if (restore_sequence(*context_, restored.sequence, LLAMA_STATE_SEQ_FLAGS_NONE, saved)) {
    return true;
  }
  rollback_.to(restored.sequence, 0);
  return false;
}

} // namespace ssd::llama
