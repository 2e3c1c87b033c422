// The algorithm's model interface, on a llama.cpp context.
#pragma once

#include <llama-cpp.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "decode/model.h"
#include "kernels/graph_hook.h"
#include "llama/batch.h"
#include "llama/checkpoints.h"
#include "llama/hidden_states.h"
#include "llama/vocabulary.h"
#include "llama/weights.h"

namespace ssd::llama {

// llama.cpp's rollback snapshots of a recurrent state. Each is as large as the state, and allows a
// proposal one more token.
inline constexpr int kSnapshots = 7;

class LlamaModel final : public Model {
public:
  // If there are `kernels`, llama.cpp does not repack the CPU's weights, and activate_kernels()
  // must follow. Throws std::runtime_error.
  LlamaModel(ModelSettings settings, const kernels::KernelSet* kernels,
             const LoadProgress& progress = nullptr);

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads threads) override { threads_ = threads; }
  void set_window(int tokens) override;
  [[nodiscard]] std::optional<int> held_size() const override { return batch_->held_size(); }
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] std::span<const float> logits(int index) const override;
  [[nodiscard]] SharedState state(int index) const override;
  int truncate(int sequence, int length) override;
  void share(int from, int to, int begin, int end) override;

  // From now on the target's passes give the states that `draft` reads, if it is a head, and no
  // others. It may be null.
  void give_states_for(const LlamaModel* draft);

  // Call after one pass, with the KV cache emptied again. False if the kernels fail their check;
  // the model must then be loaded again without them.
  [[nodiscard]] bool activate_kernels();
  [[nodiscard]] std::string kernels_name() const { return hook_ ? hook_->name() : "stock"; }
  [[nodiscard]] bool batch_invariant() const { return hook_ && hook_->batch_invariant(); }
  [[nodiscard]] bool is_offloaded() const { return !settings_.offloads.empty(); }
  [[nodiscard]] bool uses_cpu() const { return llama::uses_cpu(*weights_, settings_); }
  // Of every KV sequence, as llama.cpp has them.
  [[nodiscard]] std::vector<int> cached_lengths() const;
  // How many passes reused the previous pass's graph.
  [[nodiscard]] int repeated_shapes() const { return llama_perf_context(context_.get()).n_reused; }

  [[nodiscard]] const LlamaVocabulary& vocabulary() const { return vocabulary_; }
  [[nodiscard]] std::optional<std::string> chat_template() const;
  // The values of the file's header that are not lists, as text.
  [[nodiscard]] std::map<std::string, std::string> metadata() const;

  // Any thread may call these two. They do nothing during a pass, which may have stalled.
  void end_helpers();
  // For the process's exit. After true, the model can only be destroyed.
  bool free_unless_in_a_pass();

private:
  [[nodiscard]] std::shared_ptr<llama_model>
  own_or_shared_weights(bool for_our_kernels, const LoadProgress& progress) const;
  [[nodiscard]] int longest_pass() const;
  void create_context();
  // Each of these returns llama.cpp's status.
  using Process = std::function<int()>;
  int run(const Process& process, const Interrupt& interrupt);
  int run_until(const Process& process, const Interrupt& interrupt);
  int run_on_our_kernels(const Process& process, const Interrupt& interrupt);
  int encode_and_run(std::span<const Input> batch, const Interrupt& interrupt);

  ModelSettings settings_; // first, because it holds the workers and a head's target
  std::shared_ptr<llama_model> weights_;
  LlamaVocabulary vocabulary_;
  BatchStyle style_;
  Taps taps_; // that a head reads, or that a target gives
  ThreadPools pools_;
  std::unique_ptr<kernels::GraphHook> hook_;
  llama_context_ptr context_;
  std::unique_ptr<Batch> batch_;
  std::unique_ptr<Checkpoints> checkpoints_; // if it has a recurrent state
  ModelLimits limits_{};
  PassThreads threads_;
  std::mutex pass_mutex_;
  const Interrupt* interrupt_ = nullptr; // of the pass in progress
};

} // namespace ssd::llama
