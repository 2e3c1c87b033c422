// A llama.cpp context on loaded weights, with the threads and the kernels that run its passes. It
// does not know what the passes are for.
#pragma once

#include <llama-cpp.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "kernels/graph_hook.h"
#include "llama/reduction/device_logits.h"
#include "llama/rotations.h"
#include "llama/thread_pools.h"
#include "llama/weights.h"

namespace ssd::llama {

struct ContextSettings {
  int tokens = 0; // See tokens_for().
  bool is_draft = false;
  int threads = 1;
  // NOLINTBEGIN(readability-redundant-member-init): GCC would warn of the missing fields
  std::vector<Core> cores = {}; // Threads are pinned within these, if there are any.
  std::string lora = {};
  // NOLINTEND(readability-redundant-member-init)
  bool steady_shapes = false;
  int prefix_cache = 0;
  bool q8_cache = false;
  int replies = 1;
  // A device reduces the logits of a pass if they take about this many bytes or more.
  std::optional<std::size_t> reduces_from = std::nullopt;
  std::size_t expert_cache = 0; // A GPU keeps this many bytes of the experts that are in RAM.
  // The keys are the names of llama_context_params's fields for rotary positions.
  std::map<std::string, double> rope = {}; // NOLINT(readability-redundant-member-init): as above
  bool reads_pictures = false;
  bool is_encoder = false;

  // The context is cut to the length that the model was trained for, unless its positions change.
  [[nodiscard]] int tokens_for(const Weights& weights) const {
    const int trained = llama_model_n_ctx_train(weights.handle());
    return trained > 0 && rope.empty() ? std::min(tokens, trained) : tokens;
  }
};

struct ContextParts {
  std::shared_ptr<Weights> weights;
  ContextSettings settings;
  const kernels::KernelSet* kernels = nullptr; // If it is set, activate_kernels() must be called.
  bool plans_passes = false;                   // See HybridModel. It needs `kernels`.
};

class Context {
public:
  // The context may borrow tensors from `parent`, which may be null. Throws std::runtime_error.
  Context(const ContextParts& parts, llama_context_params params, std::shared_ptr<Context> parent);

  [[nodiscard]] llama_context& handle() const { return *context_; }
  [[nodiscard]] const std::shared_ptr<Weights>& weights() const { return weights_; }
  // They take effect only in a context that reads pictures or runs on our kernels.
  [[nodiscard]] Rotations& rotations() { return rotations_; }

  void set_threads(PassThreads threads) { threads_ = threads; }
  void set_window(int tokens);
  void set_shortlist(Tokens tokens);
  // The lock must be held for the whole of a pass.
  [[nodiscard]] std::unique_lock<std::mutex> begin_pass() { return std::unique_lock(pass_mutex_); }
  // `process` calls llama_process on `inputs`, and returns its status. The result is false after an
  // interrupt. Throws std::runtime_error.
  using Process = std::function<int()>;
  bool run(std::span<const Input> inputs, const Process& process, const Interrupt& interrupt);
  // See Model::logits.
  [[nodiscard]] Logits logits(int index) const;

  // Call this after one pass, with the cache emptied again. It returns false if the kernels fail
  // their check, and the weights must then be loaded again for llama.cpp's kernels.
  [[nodiscard]] bool activate_kernels();
  [[nodiscard]] std::string kernels_name() const { return hook_ ? hook_->name() : "stock"; }
  [[nodiscard]] bool has_active_kernels() const { return hook_ && hook_->is_active(); }
  // Returns false if the system refuses.
  [[nodiscard]] bool lock_packed_weights() const {
    return !has_active_kernels() || hook_->lock_weights();
  }
  // Only a context whose passes are planned has these.
  [[nodiscard]] kernels::RecurrentLayers& recurrent_layers() const {
    return *hook_->recurrent_layers();
  }
  [[nodiscard]] bool batch_invariant() const { return hook_ && hook_->batch_invariant(); }

  [[nodiscard]] bool lays_out_its_cache() const {
    return has_active_kernels() && hook_->owns_caches();
  }
  // It is empty unless we lay them out.
  [[nodiscard]] const kernels::Caches& own_caches() const;
  [[nodiscard]] bool has_q8_cache() const { return has_q8_cache_; }
  // Call this after a prefill; see GraphHook::release_mapped_weights.
  void release_lent_weights() const;

  // Any thread may call these two. They do nothing during a pass, which may have stalled.
  void end_helpers();
  // This is for the process's exit. Once it has returned true, the context can only be destroyed.
  bool free_unless_in_a_pass();

private:
  static bool on_node(ggml_tensor* node, bool ask, void* context);
  int run_on_our_kernels(const Process& process, const Interrupt& interrupt);
  int run_until(const Process& process, const Interrupt& interrupt);

  // Each of these must outlive those after it.
  std::shared_ptr<Context> parent_;
  std::shared_ptr<Weights> weights_;
  ThreadPools pools_;
  Rotations rotations_;
  std::unique_ptr<kernels::GraphHook> hook_;
  llama_context_ptr context_;
  std::unique_ptr<DeviceLogits> device_logits_; // It may be null.

  bool is_draft_;
  bool has_q8_cache_;
  PassThreads threads_;
  std::mutex pass_mutex_;
  const Interrupt* interrupt_ = nullptr; // It is set only during a pass.
};

} // namespace ssd::llama
