// This takes KvTree's place for a draft with a recurrent state. A state can be copied,
// but never taken back. So one sequence, the trunk, stays behind the end of the text, and each node
// that is evaluated gets a sequence of its own, forked from its nearest ancestor that has one.
#pragma once

#include "decode/cache/kv_tree.h"

namespace ssd {

// The calls mean what KvTree's do. They are interrupted only between passes: llama.cpp moves other
// sequences' states during a pass, so one that was abandoned would spoil them all.
class StateTree {
public:
  // It stores nothing.
  explicit StateTree(Model& model, PromptStore* /*store*/ = nullptr)
      : model_(model), forks_(model.limits().sequences) {}

  int keep(Tokens text);
  int switch_to(Tokens prompt) { return keep(prompt); }
  void finish(Tokens text) { keep(text); }
  void clear();
  // It has one slot, and so one reply in a pass.
  static bool reserve(Tokens /*text*/) { return true; }
  static void release() {}
  static void restore(Tokens /*text*/, const Interrupt& /*interrupt*/) {}
  static bool has_pending_inputs() { return false; }

  bool read(Tokens text, const Interrupt& interrupt);
  // There must be fewer paths than the model has sequences.
  bool evaluate(Tokens text, std::span<const Path> paths, const Interrupt& interrupt);
  bool add_to_pass(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) {
    return *(pass_finished_ = evaluate(text, paths, interrupt));
  }
  bool run_pass(const Interrupt& interrupt);
  // Unless the trunk is just before those positions, only a short excerpt is their context.
  bool evaluate_last(Tokens text, int count, const Interrupt& interrupt);

  [[nodiscard]] Logits logits(int path) const { return model_.logits(outputs_[path]); }
  [[nodiscard]] int last_pass_size() const { return last_pass_size_; }

  EvaluationCounter evaluations;

private:
  struct Fork {
    Path tokens;               // These follow the trunk's. The trunk and free sequences have none.
    std::uint64_t used_in = 0; // This evaluation last made it, or forked from it.
  };

  void focus(Tokens text);
  void make_trunk(int sequence, Tokens added);
  [[nodiscard]] int nearest(Tokens tokens) const;
  int vacate(int spared);
  void free(int sequence);
  void run(std::span<const Input> batch);

  Model& model_;
  std::vector<Fork> forks_; // There is one for each sequence.
  int trunk_ = 0;
  std::vector<Token> text_; // The trunk holds this.
  std::vector<int> outputs_;
  std::uint64_t passes_ = 0;
  int last_pass_size_ = 0;
  std::optional<bool> pass_finished_; // It is set from add_to_pass() until run_pass().
};

} // namespace ssd
