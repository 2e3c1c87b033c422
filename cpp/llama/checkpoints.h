// Rolls back a recurrent or hybrid model, whose state holds only its latest position.
#pragma once

#include <llama.h>

#include <cstdint>
#include <span>
#include <vector>

#include "decode/model.h"

namespace ssd::llama {

// For a context with one sequence. Some architectures keep a snapshot for each of the last pass's
// tokens. For the others, and for going further back, we copy the state before a pass.
class Checkpoints {
public:
  explicit Checkpoints(llama_context& context) : context_(context) {}

  void begin_pass(std::span<const Input> batch);
  // A pass that never gets here has changed some layers' states and not others'.
  void end_pass() { pass_unfinished_ = false; }
  // As Model::truncate.
  int truncate(int length);

private:
  struct Checkpoint {
    int length = 0; // zero if there is none
    std::vector<std::uint8_t> state;
  };

  void save_for_prompt(int length);
  void save(Checkpoint& checkpoint, int length);
  bool restore(const Checkpoint& checkpoint);
  bool cut_to(int length);

  llama_context& context_;
  // Before batches of prompts, by rising length. They serve a retry, and the edit of a message.
  std::vector<Checkpoint> prompts_;
  Checkpoint round_; // before the last proposal
  bool pass_unfinished_ = false;
};

} // namespace ssd::llama
