// The texts in a model's KV cache, as a tree: each path is a KV sequence, and paths share the cells
// of their common prefix. Callers name texts, and never sequences.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "decode/cache/prefix_cache.h"

namespace ssd {

struct EvaluationCounter {
  explicit EvaluationCounter(int first_position) : first_position(first_position) {}

  void add(std::span<const Input> batch) {
    count += std::ranges::count_if(
        batch, [&](const Input& input) { return input.position >= first_position; });
  }

  int first_position;
  std::int64_t count = 0; // of the inputs evaluated at that position or later
};

// The nodes in the tree that the paths make, with its root.
int tree_size(std::span<const Path> paths);

// A call that is interrupted returns false, and the cache stays as its last whole pass left it.
class KvTree {
public:
  explicit KvTree(Model& model);

  // Drops all that is not a prefix of `text`, and returns the length of what is left.
  int keep(Tokens text);
  // The same, but the prefix cache keeps what is dropped, and may supply a longer prefix.
  int switch_to(Tokens prompt);
  // Empties the prefix cache too. It is safe after a failed allocation.
  void clear();
  // Caches `text`.
  bool read(Tokens text, const Interrupt& interrupt);
  // Finds the logits after `text` and each of `paths`, in one pass that computes each node of their
  // tree once. It reuses the cells of earlier paths, as far as their sequences are still held.
  bool evaluate(Tokens text, std::span<const Path> paths, const Interrupt& interrupt);
  // The same for the last `count` positions of `text`.
  bool evaluate_last(Tokens text, int count, const Interrupt& interrupt);

  // Of the last evaluation, in the order asked for.
  [[nodiscard]] std::span<const float> logits(int path) const {
    return model_.logits(outputs_[path]);
  }

  [[nodiscard]] SharedState state(int path) const { return model_.state(outputs_[path]); }
  // Takes the hidden states, if the model gives any, of the text that comes before the paths' root.
  using StateSink = std::function<void(Tokens history, SharedState state)>;
  void send_states_to(StateSink sink) { state_sink_ = std::move(sink); }

  [[nodiscard]] int last_pass_size() const { return length_of(batch_); }

  void count_into(std::shared_ptr<EvaluationCounter> counter) { counter_ = std::move(counter); }

private:
  struct Sequence : CachedText {
    int matched = 0;           // its common prefix with the current text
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
  void send_states(Tokens text) const;

  Model& model_;
  std::vector<Sequence> sequences_;
  PrefixCache prefix_cache_;
  int trunk_ = 0; // the sequence that holds most of the current text
  std::vector<Input> batch_;
  std::vector<int> outputs_;
  std::uint64_t batches_ = 0;
  std::uint64_t cells_ = 0;
  std::shared_ptr<EvaluationCounter> counter_;
  StateSink state_sink_;
};

} // namespace ssd
