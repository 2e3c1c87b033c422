// One reply's texts in a model's KV cache, as a tree: each path is a KV sequence, and paths share
// the cells of their common prefix. Callers name texts, and never sequences.
#pragma once

#include <cstdint>
#include <ranges>
#include <utility>
#include <vector>

#include "decode/cache/kv_cache.h"
#include "decode/cache/target_text.h"

namespace ssd {

struct EvaluationCounter {
  int first_position = 0;
  std::int64_t count = 0; // This counts the inputs at that position or later.

  void add(std::span<const Input> batch) {
    count += std::ranges::count_if(
        batch, [&](const Input& input) { return input.position >= first_position; });
  }
};

// Counts the nodes of the tree that the paths make, with its root.
int tree_size(std::span<const Path> paths);

// A call that is interrupted returns false, and the cache stays as its last whole pass left it.
class KvTree {
public:
  // It finds what the slot's last tree left. A slot has one tree at a time. Texts that hold
  // pictures must come from `pictures`.
  explicit KvTree(KvCache& cache, int slot = 0, TargetText* pictures = nullptr)
      : cache_(cache), slot_(slot),
        pictures_(pictures != nullptr && pictures->has_pictures() ? pictures : nullptr) {}

  // Drops all that is not a prefix of `text`, and returns the length of what is left.
  int keep(Tokens text);
  // Works as keep(), but another slot or the prefix cache may supply a longer prefix. It keeps only
  // what the model can resume from.
  int borrow(Tokens text);
  // Works as borrow() for a new prompt. The prefix cache keeps what is dropped.
  int switch_to(Tokens prompt);
  // Leaves `text` cached and stored for later prompts, and releases the slot.
  void finish(Tokens text);

  // Sets cells aside for all of `text`, at the expense of slots that have none reserved. It
  // fails if there are too few. Where several slots are in use, this comes before any pass.
  bool reserve(Tokens text);
  void release() { slot().is_reserved = false; }
  // Returns how much of the last text is cached.
  [[nodiscard]] int held() const { return trunk().matched; }

  // Takes as much of `text` from the store as is there. Its cells must be reserved.
  void restore(Tokens text, const Interrupt& interrupt);
  // Stores as much of `prompt` as has been read.
  void save_prefill(Tokens prompt);
  // Prefills `text`.
  bool read(Tokens text, const Interrupt& interrupt);
  // Asks the cache's next pass for the logits after `text` and each of `paths`. It computes each
  // node of their tree once, and reuses the cells of earlier paths, as far as their sequences are
  // still held. It also fails if other trees have left too little of the batch.
  bool add_to_pass(Tokens text, std::span<const Path> paths, const Interrupt& interrupt);
  // These three only forward to the cache.
  bool run_pass(const Interrupt& interrupt) { return cache_.run_pass(interrupt); }
  [[nodiscard]] bool has_pending_inputs() const { return cache_.has_pending_inputs(); }
  [[nodiscard]] int last_pass_size() const { return cache_.last_pass_size(); }

  // Works as add_to_pass(), and then runs the pass.
  bool evaluate(Tokens text, std::span<const Path> paths, const Interrupt& interrupt);
  // Computes the logits of the last `count` positions of `text`.
  bool evaluate_last(Tokens text, int count, const Interrupt& interrupt);

  // These three give the last pass's outputs, in the order of its paths.
  [[nodiscard]] Logits logits(int path) const { return cache_.model_.logits(outputs_[path]); }
  [[nodiscard]] Logits logits_after(int path, Tokens more) const {
    return cache_.model_.logits_after(outputs_[path], more);
  }
  [[nodiscard]] SharedState state(int path) const { return cache_.model_.state(outputs_[path]); }

  // The sink gets any hidden states that read() and evaluate() compute before the paths' root.
  using StateSink = std::function<void(Tokens history, SharedState state)>;
  void send_states_to(StateSink sink) { state_sink_ = std::move(sink); }
  // `complete` gets each of the slot's inputs, after the cache has recorded it and before the model
  // runs.
  void complete_with(std::function<void(Input&)> complete) {
    slot().complete = std::move(complete);
  }

  EvaluationCounter evaluations;

private:
  using Sequence = KvCache::Sequence;

  [[nodiscard]] KvCache::Slot& slot() const { return cache_.slots_[slot_]; }
  [[nodiscard]] Sequence& trunk() const { return cache_.sequences_[slot().trunk]; }
  [[nodiscard]] auto own_sequences() const {
    return std::views::filter(cache_.sequences_,
                              [this](const Sequence& each) { return each.slot == slot_; });
  }
  [[nodiscard]] bool claimed(const Sequence& each) const { return each.used_in == cache_.batches_; }

  [[nodiscard]] int end_of_pass(int begin, int wanted) const {
    return pictures_ != nullptr ? pictures_->end_of_pass(begin, wanted) : wanted;
  }
  [[nodiscard]] Input input(Token token, int position, int sequence) const {
    return {.token = token,
            .position = position,
            .sequences = std::uint64_t{1} << sequence,
            .wants_logits = false,
            .pictures = pictures_};
  }

  int focus(Tokens text);
  [[nodiscard]] std::pair<Sequence*, int> longest_start(Tokens text, Tokens path) const;
  Sequence& claim(const Sequence& source, int length);
  void send_states(Tokens text, int first_position, int count) const;

  KvCache& cache_;
  int slot_;
  TargetText* pictures_;
  std::vector<int> outputs_;
  StateSink state_sink_;
};

} // namespace ssd
