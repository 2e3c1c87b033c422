#include "llama/rollback.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>
#include <utility>

namespace ssd::llama {
namespace {

constexpr std::size_t kMostPromptCheckpoints = 8; // Each is as large as the recurrent state.

} // namespace

void Rollback::begin_pass(std::span<const Input> batch, int snapshots) {
  drop_fillers();
  const Input& first = batch.front();
  if (first.position > 0 && first.position != round_.length) {
    if (!first.wants_logits) {
      save_before_prefill(first.position);
    } else if (length_of(batch) > 1 + snapshots) {
      cache_.save(0, first.position, round_);
    }
  }
  pass_unfinished_ = true;
}

void Rollback::drop_fillers() {
  if (fillers_from_ && !cache_.truncate(0, *fillers_from_)) {
    throw std::runtime_error("llama.cpp could not take back the padding of a pass");
  }
  fillers_from_.reset();
}

int Rollback::to(int sequence, int length) {
  fillers_from_.reset();
  std::erase_if(prompts_, [&](const Checkpoint& each) { return each.length > length; });
  round_.length = round_.length <= length ? round_.length : 0;
  if (!std::exchange(pass_unfinished_, false) && cache_.truncate(sequence, length)) {
    return length;
  }
  const bool round_is_latest = prompts_.empty() || round_.length > prompts_.back().length;
  if (const Checkpoint& latest = round_is_latest ? round_ : prompts_.back();
      latest.length > 0 && cache_.restore(sequence, latest)) {
    return latest.length;
  }
  prompts_.clear();
  round_.length = 0;
  cache_.truncate(sequence, 0);
  return 0;
}

// When there are too many checkpoints, we drop the one whose loss leaves the smallest gap for its
// distance from the end. So they thin out with age, and the prefill after an edit repeats about as
// many tokens as the edit discards.
void Rollback::save_before_prefill(int length) {
  if (!prompts_.empty() && prompts_.back().length == length) {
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
  cache_.save(0, length, checkpoint);
  if (checkpoint.length > 0) {
    prompts_.push_back(std::move(checkpoint));
  }
}

} // namespace ssd::llama
