#include "llama/windowed_model.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <stdexcept>
#include <utility>

#include "llama/internals.h"
#include "llama/sequence_bytes.h"

namespace ssd::llama {
namespace {

constexpr std::size_t kMostCheckpoints = 32;

} // namespace

WindowedModel::WindowedModel(const ContextParts& parts, const ContextPlan& plan)
    : LlamaModel(parts, plan),
      window_cache_(window_cache_of(llama_get_memory(&context()->handle()))), style_(plan.style),
      window_(llama_model_n_swa(parts.weights->handle())), capacity_(plan.window_cells),
      cells_(limits().sequences + limits().prefix_cache_sequences(),
             static_cast<int>(llama_n_ctx(&context()->handle()))),
      in_window_cache_(llama_n_ctx(&context()->handle())), slots_(limits().replies) {}

int WindowedModel::truncate(int sequence, int length) {
  cells_.truncate(sequence, length, [&](int cell) {
    used_ -= in_window_cache_[cell] ? 1 : 0;
    in_window_cache_[cell] = false;
    std::ranges::replace(checkpoints_, cell, cells_[cell].parent);
    for (Slot& slot : slots_) {
      std::ranges::replace(slot.tips, cell, cells_[cell].parent);
    }
  });
  return LlamaModel::truncate(sequence, length);
}

void WindowedModel::fork(int from, int to, int begin, int end) {
  cells_.fork(from, to, begin, end);
  LlamaModel::fork(from, to, begin, end);
}

int WindowedModel::resumable(int sequence, int length) const {
  const std::vector<int>& own = cells_.sequences()[sequence];
  for (int position = length - 1; position >= std::max(0, length - window_); --position) {
    length = in_window_cache_[own[position]] ? length : position;
  }
  return length;
}

bool WindowedModel::process(std::span<const Input> batch, const Interrupt& interrupt) {
  std::vector<int> cells;
  for (const Input& input : batch) {
    const int parent = cells_[cells.emplace_back(cells_.append(input))].parent;
    if (std::ranges::find(cells, parent) == cells.end() &&
        resumable(first_sequence(input), input.position) < input.position) {
      throw std::runtime_error("a token follows others whose window is lost");
    }
    in_window_cache_[cells.back()] = true;
    ++used_;
  }
  for (int slot = 0; slot < length_of(slots_); ++slot) {
    follow(slot, batch, cells);
  }
  if (used_ > capacity_) {
    evict_all_but(worth_keeping(cells, limits().batch));
  }
  return LlamaModel::process(batch, interrupt);
}

// The checkpoints are where a slot left its last text, and where each prefill began and ended.
void WindowedModel::follow(int slot, std::span<const Input> batch, std::span<const int> cells) {
  const auto first = std::ranges::find(batch, slot, &Input::slot);
  if (first == batch.end()) {
    return;
  }
  Slot& own = slots_[slot];
  const auto position_of = [&](int cell) { return cell == kNoCell ? -1 : cells_[cell].position; };
  if (!first->wants_logits && !own.is_prefilling) {
    add_checkpoint(own.tips.empty() ? kNoCell : std::ranges::max(own.tips, {}, position_of));
    const std::vector<int>& text = cells_.sequences()[first_sequence(*first)];
    // Those of this text's earlier turns now matter less than other texts'.
    const auto is_earlier = [&](int cell) {
      return cell != kNoCell && cells_[cell].position < first->position &&
             text[cells_[cell].position] == cell;
    };
    std::vector<int> earlier;
    std::ranges::copy_if(checkpoints_, std::back_inserter(earlier), is_earlier);
    std::erase_if(checkpoints_, is_earlier);
    checkpoints_.insert(checkpoints_.end(), earlier.begin(), earlier.end());
    add_checkpoint(cells_[cells[first - batch.begin()]].parent);
    own.is_prefilling = true;
  }

  own.tips.clear();
  int last = kNoCell;
  for (std::size_t index = 0; index < batch.size(); ++index) {
    last = batch[index].slot == slot ? cells[index] : last;
    if (batch[index].slot == slot && batch[index].wants_logits) {
      own.tips.push_back(last);
    }
  }
  if (own.tips.empty()) {
    own.tips.push_back(last);
  } else if (std::exchange(own.is_prefilling, false)) {
    add_checkpoint(own.tips.front());
  }
}

void WindowedModel::add_checkpoint(int cell) {
  if (cell != kNoCell) {
    std::erase(checkpoints_, cell);
    checkpoints_.push_front(cell);
    checkpoints_.resize(std::min(checkpoints_.size(), kMostCheckpoints));
  }
}

// It leaves room for the cells `to_come`, so that evictions stay rare.
std::vector<bool> WindowedModel::worth_keeping(std::span<const int> pending, int to_come) const {
  constexpr int kAll = std::numeric_limits<int>::max();
  std::vector<bool> kept(in_window_cache_.size());
  int count = 0;
  const auto keep = [&](const auto& ends, int length, int most) {
    for (int cell : ends) {
      for (int left = length; left > 0 && cell != kNoCell && in_window_cache_[cell] && count < most;
           --left, cell = cells_[cell].parent) {
        count += kept[cell] ? 0 : 1;
        kept[cell] = true;
      }
    }
  };
  keep(pending, 1 + window_, kAll);
  for (const Slot& slot : slots_) {
    keep(slot.tips, window_ + kWindowMargin, kAll);
  }
  const int room = capacity_ - to_come;
  keep(checkpoints_, window_ + kWindowMargin, room);
  keep(checkpoints_, kAll, room);
  return kept;
}

void WindowedModel::evict_all_but(const std::vector<bool>& kept) {
  const auto goes = [&](int cell) { return in_window_cache_[cell] && !kept[cell]; };
  for (int sequence = 0; const std::vector<int>& own : cells_.sequences()) {
    for (auto begin = std::ranges::find_if(own, goes); begin != own.end();) {
      const auto end = std::find_if_not(begin, own.end(), goes);
      for (int id = style_.id(sequence, 0); id < style_.id(sequence + 1, 0); ++id) {
        llama_memory_seq_rm(window_cache_, id, static_cast<int>(begin - own.begin()),
                            static_cast<int>(end - own.begin()));
      }
      begin = std::find_if(end, own.end(), goes);
    }
    ++sequence;
  }
  in_window_cache_ = kept;
  used_ = static_cast<int>(std::ranges::count(kept, true));
}

Bytes WindowedModel::save_cells(int sequence, int begin, int end) {
  CacheState::Spare spare(cache());
  spare.borrow(sequence, begin, end);
  llama_memory_seq_rm(window_cache_, BatchStyle::kSpare, -1, -1);
  return save_sequence(*context(), BatchStyle::kSpare, LLAMA_STATE_SEQ_FLAGS_NONE);
}

bool WindowedModel::restore_cells(const Continuation& more, std::span<const std::byte> saved) {
  cells_.append(more);
  return LlamaModel::restore_cells(more, saved);
}

int WindowedModel::savable_state(int sequence, int length) const {
  return resumable(sequence, length);
}

Bytes WindowedModel::save_state(int sequence, int length) {
  CacheState::Spare spare(cache());
  spare.borrow(sequence, std::max(0, length - window_), length);
  return save_sequence(*context(), BatchStyle::kSpare, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
}

// Where the window reaches back before the restored tokens, the sequence keeps its own cells.
bool WindowedModel::restore_state(const Continuation& restored, std::span<const std::byte> saved) {
  const std::vector<int>& own = cells_.sequences()[restored.sequence];
  const int begin = std::max(restored.begin, restored.end() - window_);
  Slot& slot = slots_[restored.slot];
  if (restored.begin > 0) {
    add_checkpoint(own[restored.begin - 1]);
  }
  const bool needs_own_window = restored.begin > 0 && begin == restored.begin;
  slot.tips.assign(1, needs_own_window ? own[restored.begin - 1] : kNoCell);
  if (used_ + window_ > capacity_) {
    evict_all_but(worth_keeping({}, window_));
  }
  CacheState::Spare spare(cache());
  if (used_ + window_ > capacity_ || !restore_sequence(*context(), BatchStyle::kSpare,
                                                       LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY, saved)) {
    return false;
  }
  spare.hand_to(restored.sequence, begin, restored.end());
  for (const int cell : std::span(own).subspan(begin)) {
    in_window_cache_[cell] = true;
    ++used_;
  }
  slot.tips.assign(1, own.back());
  return true;
}

} // namespace ssd::llama
