// The draft model's passes.
#pragma once

#include <unordered_set>
#include <vector>

#include "decode/cache/kv_tree.h"
#include "decode/sampling/acceptance.h"
#include "decode/sampling/history_buffer.h"

namespace ssd {

// For one thread at a time. Whatever is interrupted returns nothing.
class Drafter {
public:
  // The draft guesses only tokens below `target_vocabulary`.
  Drafter(Model& model, int target_vocabulary);

  // `options` and `sampler` must last until end_reply().
  void begin_reply(Tokens prompt, const SpeculationOptions& options, Sampler& sampler);
  void end_reply(Tokens text);
  void reset() { sequences_.clear(); }
  void set_threads(PassThreads threads) { model_.set_threads(threads); }

  // Catches up with a text of which it lacks much.
  void read(Tokens text, const Interrupt& interrupt);
  // A guess at what follows the text and each path.
  std::vector<Guess> guess(Tokens text, std::span<const Path> paths, const Interrupt& interrupt);
  // What it would have guessed for the last few tokens. It reads only the last `length`, and skips
  // what it lacks before them, so that this costs the same however long it has been idle.
  std::vector<Guess> review(Tokens text, int length, const Interrupt& interrupt);

  [[nodiscard]] int context() const { return limits_.context; }
  [[nodiscard]] int tokens_read() const { return tokens_read_; }
  [[nodiscard]] int last_pass_size() const { return sequences_.last_pass_size(); }
  [[nodiscard]] std::int64_t evaluations() const { return sequences_.evaluations(); }

private:
  [[nodiscard]] std::vector<Token> readable(Tokens text) const;
  // The same for a start of this reply's text, copying only what is new.
  Tokens readable_start(Tokens text);
  int window_for(Tokens text);
  [[nodiscard]] std::span<const float> logits(int output) const;

  Model& model_;
  ModelLimits limits_;
  int shared_vocabulary_;
  KvTree sequences_;
  const SpeculationOptions* options_ = nullptr;
  Sampler* sampler_ = nullptr;
  int tokens_read_ = 0;
  HistoryBuffer history_;
  std::vector<Token> readable_;
  std::unordered_set<std::uint64_t> distant_; // each three tokens that lie beyond the window
  int distant_count_ = 0;
};

} // namespace ssd
