// A model whose sliding-window layers keep far fewer cells than its other layers.
//
// llama.cpp would recycle any such cell that has left one sequence's window, and never a shared
// one. So it is allowed to recycle none (see BatchStyle), and we choose what goes when room is
// needed. Each reply's window stays, and so do those at the latest checkpoints, as far as they fit.
#pragma once

#include <deque>
#include <vector>

#include "llama/cells.h"
#include "llama/model.h"

namespace ssd::llama {

class WindowedModel final : public LlamaModel {
public:
  // `plan.window_cells` must be set.
  WindowedModel(const ContextParts& parts, const ContextPlan& plan);

  int truncate(int sequence, int length) override;
  void fork(int from, int to, int begin, int end) override;
  [[nodiscard]] int resumable(int sequence, int length) const override;

protected:
  bool process(std::span<const Input> batch, const Interrupt& interrupt) override;

  // The saved cells are those of the other layers, and a state is one window's.
  Bytes save_cells(int sequence, int begin, int end) override;
  bool restore_cells(const Continuation& more, std::span<const std::byte> saved) override;
  [[nodiscard]] bool has_state() const override { return true; }
  [[nodiscard]] int savable_state(int sequence, int length) const override;
  Bytes save_state(int sequence, int length) override;
  bool restore_state(const Continuation& restored, std::span<const std::byte> saved) override;

private:
  struct Slot {
    std::vector<int> tips; // Its next pass continues one of these cells.
    bool is_prefilling = false;
  };

  void follow(int slot, std::span<const Input> batch, std::span<const int> cells);
  void add_checkpoint(int cell);
  [[nodiscard]] std::vector<bool> worth_keeping(std::span<const int> pending, int to_come) const;
  void evict_all_but(const std::vector<bool>& kept);

  llama_memory_t window_cache_;
  BatchStyle style_;
  int window_;
  int capacity_;
  Cells cells_;
  std::vector<bool> in_window_cache_; // It is indexed by cell.
  int used_ = 0;
  std::vector<Slot> slots_;
  std::deque<int> checkpoints_; // A text may go on from these cells. The likeliest come first.
};

} // namespace ssd::llama
