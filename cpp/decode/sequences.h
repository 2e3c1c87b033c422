// The texts in a model's KV cache: a trunk, and branches that share its cells.
#pragma once

#include <cstdint>
#include <vector>

#include "decode/model.h"

namespace ssd {

inline constexpr int kTrunk = 0;

int common_prefix(Tokens a, Tokens b);

class Sequences {
public:
  // Branches are numbered from 1.
  Sequences(Model& model, int branches);

  [[nodiscard]] Tokens held(int sequence) const { return sequences_[sequence].tokens; }

  // Leaves in the trunk as much of `text` as any sequence holds, and nothing else. The branches
  // lose what they had of their own.
  void adopt(Tokens text);
  // Leaves in a branch as much of `text` as the trunk holds.
  void fork(int branch, Tokens text);
  void clear() { adopt({}); }

  struct Extension {
    int sequence;
    Tokens text; // what it will hold; it must hold a shorter prefix of this now
    int outputs; // how many of the last positions give logits
  };
  // Evaluates what the sequences lack, in one pass if it fits. Returns false when interrupted.
  bool extend(std::span<const Extension> extensions, const Interrupt& interrupt);
  // Makes the trunk hold `text`, with logits at its last `outputs` positions.
  bool read(Tokens text, int outputs, const Interrupt& interrupt);

  // Of the last extension, in the order asked for.
  [[nodiscard]] std::span<const float> logits(int output) const {
    return model_.logits(outputs_[output]);
  }

  // Starts counting the positions evaluated from `position` on.
  void count_from(int position) {
    counted_from_ = position;
    evaluations_ = 0;
  }
  [[nodiscard]] std::int64_t evaluations() const { return evaluations_; }

private:
  struct Sequence {
    std::vector<Token> tokens;
    int shared = 0; // how many of the first cells are the trunk's too
  };

  void truncate(int sequence, int length);
  void append_shared(int from, int to, int length);
  bool run_batch(const Interrupt& interrupt);

  Model& model_;
  std::vector<Sequence> sequences_;
  std::vector<Input> batch_;
  std::vector<int> outputs_;
  int counted_from_ = 0;
  std::int64_t evaluations_ = 0;
};

} // namespace ssd
