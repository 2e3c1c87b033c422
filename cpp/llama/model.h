// The algorithm's model interface, on a llama.cpp context.
#pragma once

#include <llama-cpp.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decode/model.h"
#include "kernels/graph_hook.h"
#include "llama/batch.h"
#include "llama/checkpoints.h"
#include "llama/devices.h"
#include "llama/pinning.h"
#include "llama/vocabulary.h"

namespace ssd::llama {

// llama.cpp's rollback snapshots of a recurrent state. Each is as large as the state, and allows a
// proposal one more token.
inline constexpr int kSnapshots = 7;

struct Offload {
  Device device;
  int layers;
};

struct ModelSettings {
  std::string path;
  int context = 0; // cut to the length that the model was trained for
  bool is_draft = false;
  int threads = 1;
  // The last layers, in order; the output counts as one. If they are more than the model has, it
  // is divided in their proportions. Other devices are never touched.
  // NOLINTBEGIN(readability-redundant-member-init): they spare callers a GCC warning
  std::vector<Offload> offloads = {};
  std::vector<Core> cores = {}; // to pin threads within, if any
  // NOLINTEND(readability-redundant-member-init)
  bool steady_shapes = false;
  int prefix_cache = 0; // cells for earlier texts; a model with a recurrent state has none
};

// Is called with the share of the weights that has been read. If it throws, so does the loading.
using LoadProgress = std::function<void(float)>;

class LlamaModel final : public Model {
public:
  // If there are `kernels`, llama.cpp does not repack the CPU's weights, and activate_kernels()
  // must follow. Throws std::runtime_error.
  LlamaModel(ModelSettings settings, const kernels::KernelSet* kernels,
             const LoadProgress& progress = nullptr);

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads threads) override { threads_ = threads; }
  void set_window(int tokens) override;
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] std::span<const float> logits(int index) const override;
  int truncate(int sequence, int length) override;
  void share(int from, int to, int begin, int end) override;

  // Call after one pass, with the KV cache emptied again. False if the kernels fail their check;
  // the model must then be loaded again without them.
  [[nodiscard]] bool activate_kernels() { return hook_->activate(threads_.count); }
  [[nodiscard]] std::string kernels_name() const { return hook_ ? hook_->name() : "stock"; }
  [[nodiscard]] bool batch_invariant() const { return hook_ && hook_->batch_invariant(); }
  [[nodiscard]] bool is_offloaded() const { return !settings_.offloads.empty(); }
  // Of every KV sequence, as llama.cpp has them.
  [[nodiscard]] std::vector<int> cached_lengths() const;
  // How many passes reused the previous pass's graph.
  [[nodiscard]] int repeated_shapes() const { return llama_perf_context(context_.get()).n_reused; }

  [[nodiscard]] const LlamaVocabulary& vocabulary() const { return vocabulary_; }
  [[nodiscard]] std::optional<std::string> chat_template() const;

private:
  void create_context();
  int process(std::span<const Input> batch, int threads, const Interrupt& interrupt);
  int process_on_our_kernels(std::span<const Input> batch, const Interrupt& interrupt);

  ModelSettings settings_; // first, because it holds the workers
  llama_model_ptr weights_;
  LlamaVocabulary vocabulary_;
  BatchStyle style_;
  Pinning pinning_;
  std::unique_ptr<kernels::GraphHook> hook_;
  llama_context_ptr context_;
  std::unique_ptr<Batch> batch_;
  std::unique_ptr<Checkpoints> checkpoints_; // if it has a recurrent state
  ModelLimits limits_{};
  PassThreads threads_;
  const Interrupt* interrupt_ = nullptr; // of the pass in progress
};

} // namespace ssd::llama
