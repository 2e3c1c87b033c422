// Takes a sequence back to an earlier length: by truncating it if its cache allows that, or else to
// the latest checkpoint before that length, or else to nothing.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "llama/cache_state.h"

namespace ssd::llama {

class Rollback {
public:
  explicit Rollback(CacheState& cache) : cache_(cache) {}

  // Only a recurrent target needs these four. The first saves the checkpoints of its one sequence.
  // llama.cpp can itself take back the last `snapshots` tokens of a pass.
  void begin_pass(std::span<const Input> batch, int snapshots);
  // `fillers_from` is the sequence's true length, if the pass was padded. A state can go back only
  // once after a pass, so the fillers stay until it is known how much goes with them.
  void end_pass(std::optional<int> fillers_from) {
    pass_unfinished_ = false;
    fillers_from_ = fillers_from;
  }
  [[nodiscard]] std::optional<int> fillers_from() const { return fillers_from_; }
  void drop_fillers();

  // Returns the length that is left.
  int to(int sequence, int length);

private:
  using Checkpoint = CacheState::Checkpoint;

  void save_before_prefill(int length);

  CacheState& cache_;
  std::vector<Checkpoint> prompts_; // They are in order of length, and serve retries and edits.
  Checkpoint round_;                // It was saved before the last proposal.
  std::optional<int> fillers_from_;
  bool pass_unfinished_ = false; // Some layers' states may then have advanced, and others not.
};

} // namespace ssd::llama
