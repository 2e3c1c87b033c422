// The texts in a model's KV cache. Those that begin alike share their cells.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "decode/cache/prefix_cache.h"

namespace ssd {

// Whatever is interrupted returns false, and leaves the cache as its last whole pass left it.
class KvTree {
public:
  explicit KvTree(Model& model);

  // Drops all that is not the start of `text`, and returns the length of what is left.
  int keep(Tokens text);
  // The same for a new prompt, which may begin like a text on the prefix_cache, or send one there.
  int switch_to(Tokens prompt);
  // Empties the cache, and the prefix_cache too, whatever state a failed allocation has left them
  // in.
  void clear();
  // Caches `text`.
  bool read(Tokens text, const Interrupt& interrupt);
  // Finds the logits that follow `text` and each of `paths`, in one pass that computes each node
  // of their tree once. Paths evaluated earlier are built upon, unless others have crowded them
  // out.
  bool evaluate(Tokens text, std::span<const Path> paths, const Interrupt& interrupt);
  // The same for the last `count` positions of `text`.
  bool evaluate_last(Tokens text, int count, const Interrupt& interrupt);

  // Of the last evaluation, in the order asked for.
  [[nodiscard]] std::span<const float> logits(int path) const {
    return model_.logits(outputs_[path]);
  }

  [[nodiscard]] int last_pass_size() const { return length_of(batch_); }

  // Starts counting the positions evaluated from `position` on.
  void count_from(int position) {
    counted_from_ = position;
    evaluations_ = 0;
  }
  [[nodiscard]] std::int64_t evaluations() const { return evaluations_; }

private:
  struct Sequence : CachedText {
    int matched = 0;           // tokens of the text in hand
    std::uint64_t used_in = 0; // the last batch to extend it
  };

  [[nodiscard]] int size(int sequence) const { return length_of(sequences_[sequence].tokens); }
  [[nodiscard]] int shared(int a, int b) const {
    return shared_cells(sequences_[a], sequences_[b]);
  }
  [[nodiscard]] bool claimed(int sequence) const {
    return sequences_[sequence].used_in == batches_;
  }

  int focus(Tokens text);
  [[nodiscard]] std::pair<int, int> longest_start(Tokens text, Tokens path) const;
  int claim(int source, int length, Tokens text);
  void truncate(int sequence, int length);
  bool run_batch(const Interrupt& interrupt);

  Model& model_;
  std::vector<Sequence> sequences_;
  PrefixCache prefix_cache_;
  int trunk_ = 0; // holds the most of the text in hand
  std::vector<Input> batch_;
  std::vector<int> outputs_;
  std::uint64_t batches_ = 0;
  std::uint64_t cells_ = 0;
  int counted_from_ = 0;
  std::int64_t evaluations_ = 0;
};

} // namespace ssd
