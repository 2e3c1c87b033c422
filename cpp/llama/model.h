// The algorithm's model interface, on a context that writes text.
#pragma once

#include <memory>

#include "decode/cache/savable_cache.h"
#include "decode/model.h"
#include "llama/context_plan.h"
#include "llama/hidden_states.h"
#include "llama/rollback.h"

namespace ssd::llama {

class LlamaModel : public Model, protected SavableCache {
public:
  // Throws std::runtime_error.
  LlamaModel(const ContextParts& parts, const ContextPlan& plan,
             std::shared_ptr<Context> parent = nullptr);

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads threads) override { context_->set_threads(threads); }
  void set_window(int tokens) override { context_->set_window(tokens); }
  void set_shortlist(Tokens tokens) override { context_->set_shortlist(tokens); }
  [[nodiscard]] std::optional<int> held_size() const override { return batch_.held_size(); }
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] Logits logits(int index) const override { return context_->logits(index); }
  [[nodiscard]] SharedState state(int index) const override;
  int truncate(int sequence, int length) override { return rollback_.to(sequence, length); }
  void fork(int from, int to, int begin, int end) override { cache_.fork(from, to, begin, end); }
  // A head's cells depend on more than its tokens.
  SavableCache* savable() override { return limits_.head == Head::None ? this : nullptr; }

  // Saved bytes suit only a model with the same weights, the same settings and the same one of
  // these.
  [[nodiscard]] std::string saved_form() const;

  // From now on, passes give the hidden states that `draft` reads, and no others. It may be null.
  void give_states_for(const LlamaModel* draft);

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return context_; }
  [[nodiscard]] const Weights& weights() const { return *context_->weights(); }
  [[nodiscard]] const LlamaVocabulary& vocabulary() const { return weights().vocabulary(); }
  [[nodiscard]] virtual std::vector<int> cached_lengths() const { return cache_.lengths(); }
  // It may come to hold this many times the recurrent states that llama.cpp has allocated.
  [[nodiscard]] virtual int copies_of_state(std::size_t /*bytes*/) const { return 1; }

protected:
  // Runs the pass, and returns false after an interrupt.
  virtual bool process(std::span<const Input> batch, const Interrupt& interrupt);
  [[nodiscard]] virtual Taps taps_to_read() const { return {}; }
  [[nodiscard]] CacheState& cache() { return cache_; }

  // llama.cpp can save a recurrent sequence only as a whole, so that is its state.
  [[nodiscard]] int block() const override;
  Bytes save_cells(int sequence, int begin, int end) override;
  bool restore_cells(const Continuation& more, std::span<const std::byte> saved) override;
  [[nodiscard]] bool has_state() const override { return limits_.recurrent; }
  [[nodiscard]] int savable_state(int sequence, int length) const override;
  Bytes save_state(int sequence, int length) override;
  bool restore_state(const Continuation& restored, std::span<const std::byte> saved) override;

private:
  std::shared_ptr<Context> context_;
  ModelLimits limits_;
  Batch batch_;
  CacheState cache_;
  Rollback rollback_{cache_};
  int snapshots_;
  bool is_prefilling_ = false;
  Taps given_taps_;
  std::vector<int> last_sequences_; // Each input of the last pass continued one of these.
};

} // namespace ssd::llama
