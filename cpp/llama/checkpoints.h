// Takes tokens back from a recurrent or hybrid model, whose state holds only its latest position.
#pragma once

#include <llama.h>

#include <cstdint>
#include <span>
#include <vector>

#include "decode/model.h"

namespace ssd::llama {

// For a context with one sequence. Some architectures keep a snapshot for each of the last pass's
// tokens. For the rest, and for going further back, we copy the state before a pass.
class Checkpoints {
public:
  explicit Checkpoints(llama_context& context) : context_(context) {}

  void begin_pass(std::span<const Input> batch);
  // A pass that never gets here has changed some layers' states and not others'.
  void end_pass() { spoilt_ = false; }
  // As Model::truncate.
  int truncate(int length);

private:
  struct Checkpoint {
    int length = 0; // zero if there is none
    std::vector<std::uint8_t> state;
  };

  void save(Checkpoint& checkpoint, int length);
  bool restore(const Checkpoint& checkpoint);
  bool cut_to(int length);

  llama_context& context_;
  Checkpoint prompt_; // before its last batch, for a reply that is cancelled, redone or edited
  Checkpoint round_;  // before the last proposal
  bool spoilt_ = false;
};

} // namespace ssd::llama
