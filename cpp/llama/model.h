// The algorithm's model interface, on a context that writes text.
#pragma once

#include <memory>

#include "decode/model.h"
#include "llama/context_plan.h"
#include "llama/hidden_states.h"
#include "llama/rollback.h"

namespace ssd::llama {

class LlamaModel : public Model {
public:
  // Throws std::runtime_error.
  LlamaModel(const ContextParts& parts, const ContextPlan& plan,
             std::shared_ptr<Context> parent = nullptr);

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads threads) override { context_->set_threads(threads); }
  void set_window(int tokens) override { context_->set_window(tokens); }
  [[nodiscard]] std::optional<int> held_size() const override { return batch_.held_size(); }
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] std::span<const float> logits(int index) const override;
  [[nodiscard]] SharedState state(int index) const override;
  int truncate(int sequence, int length) override { return rollback_.to(sequence, length); }
  void fork(int from, int to, int begin, int end) override { cache_.fork(from, to, begin, end); }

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
