// A model with recurrent layers whose sequences can be forked and truncated like a dense model's.
//
// llama.cpp's own memory for such a model allows neither trees nor a cheap rollback. So it is shown
// each pass as the start of one text, and our kernels take the true cells, positions and states
// from a plan.
#pragma once

#include <optional>

#include "llama/hybrid/states.h"
#include "llama/model.h"

namespace ssd::llama {

// Returns whether nothing in the model's graph depends on a token's place but what a plan supplies.
bool can_plan_passes(const Weights& weights);

class HybridModel final : public LlamaModel {
public:
  // `parts.plans_passes` must be set.
  HybridModel(const ContextParts& parts, const ContextPlan& plan);

  int truncate(int sequence, int length) override;
  void fork(int from, int to, int begin, int end) override { cells_.fork(from, to, begin, end); }
  [[nodiscard]] int resumable(int sequence, int length) const override;
  [[nodiscard]] std::vector<int> cached_lengths() const override;
  [[nodiscard]] int copies_of_state(std::size_t bytes) const override;

protected:
  bool process(std::span<const Input> batch, const Interrupt& interrupt) override;

  Bytes save_cells(int sequence, int begin, int end) override;
  bool restore_cells(const Continuation& more, std::span<const std::byte> saved) override;
  [[nodiscard]] bool has_state() const override { return true; }
  [[nodiscard]] int savable_state(int sequence, int length) const override;
  Bytes save_state(int sequence, int length) override;
  bool restore_state(const Continuation& restored, std::span<const std::byte> saved) override;

private:
  States& states();
  [[nodiscard]] int checkpoints(std::size_t state_bytes) const;
  bool catch_up(const Input& next, const Interrupt& interrupt);
  bool run(std::span<const Input> inputs, std::span<const int> cells, const Interrupt& interrupt);
  void plan_attention(std::span<const Input> inputs, std::span<const int> cells);
  bool run_as_one_text(std::span<const Input> inputs, const Interrupt& interrupt);

  kernels::RecurrentLayers& layers_;
  Cells cells_;
  std::optional<States> states_; // Their size is known only once the graph has been surveyed.
  std::vector<std::uint16_t> mask_;
};

} // namespace ssd::llama
