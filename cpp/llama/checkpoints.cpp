#include "llama/checkpoints.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace ssd::llama {
namespace {

constexpr llama_state_seq_flags kRecurrentPart = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;
constexpr std::size_t kMostPromptCheckpoints = 8; // each is as large as the recurrent state

} // namespace

void Checkpoints::begin_pass(std::span<const Input> batch) {
  const Input& first = batch.front();
  if (first.wants_logits && batch.size() > 1 + llama_n_rs_seq(&context_)) {
    save(round_, first.position);
  } else if (!first.wants_logits && first.position != round_.length) {
    save_for_prompt(first.position);
  }
  pass_unfinished_ = true;
}

int Checkpoints::truncate(int length) {
  std::erase_if(prompts_, [&](const Checkpoint& each) { return each.length > length; });
  round_.length = round_.length <= length ? round_.length : 0;
  if (!std::exchange(pass_unfinished_, false) && cut_to(length)) {
    return length;
  }
  const bool round_is_latest = prompts_.empty() || round_.length > prompts_.back().length;
  if (const Checkpoint& latest = round_is_latest ? round_ : prompts_.back();
      latest.length > 0 && restore(latest)) {
    return latest.length;
  }
  prompts_.clear();
  round_.length = 0;
  llama_memory_clear(llama_get_memory(&context_), false);
  return 0;
}

// When there are too many, the one goes whose loss leaves the smallest gap for its distance from
// the end. So they thin out with age, and an edit reads again about as much as it discards.
void Checkpoints::save_for_prompt(int length) {
  if (length == 0 || (!prompts_.empty() && prompts_.back().length == length)) {
    return;
  }
  if (prompts_.size() == kMostPromptCheckpoints) {
    const auto relative_gap = [&](std::size_t i) {
      const int before = i > 0 ? prompts_[i - 1].length : 0;
      const int after = i + 1 < prompts_.size() ? prompts_[i + 1].length : length;
      return static_cast<double>(after - before) / (length - prompts_[i].length);
    };
    const std::size_t least_missed =
        std::ranges::min(std::views::iota(std::size_t{0}, prompts_.size()), {}, relative_gap);
    prompts_.erase(prompts_.begin() + static_cast<std::ptrdiff_t>(least_missed));
  }
  Checkpoint checkpoint;
  save(checkpoint, length);
  if (checkpoint.length > 0) {
    prompts_.push_back(std::move(checkpoint));
  }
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
