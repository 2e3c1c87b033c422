// Loads a model's weights onto its devices.
#pragma once

#include <llama-cpp.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "llama/devices.h"
#include "llama/thread_pools.h"

namespace ssd::llama {

class LlamaModel;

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
  std::string lora = {};        // an adapter's file, if any
  // NOLINTEND(readability-redundant-member-init)
  bool steady_shapes = false;
  int prefix_cache = 0; // cells for earlier texts; a model with a recurrent state has none
  ggml_type cache_type = GGML_TYPE_F16;
  int cpu_experts = 0;    // the first layers, whose routed experts are not offloaded with them
  bool from_disk = false; // the CPU's weights stay in the file's mapping; not for our kernels
  bool with_mtp_layers = false;
  int replies = 1; // at once; a model with a recurrent state holds one
  // For a head, the model that it drafts for. If their paths are the same they share their weights.
  std::shared_ptr<LlamaModel> target = nullptr;
};

// Is called with the share of the weights that has been read. If it throws, so does the loading.
using LoadProgress = std::function<void(float)>;

// Throws std::runtime_error.
llama_model_ptr load_weights(const ModelSettings& settings, bool for_our_kernels,
                             const LoadProgress& progress);
// It lives as long as `weights`. Throws std::runtime_error.
void apply_adapter(const std::string& path, llama_model& weights, llama_context& context);
// Throws if one that the model uses has been lost.
void check_workers(const ModelSettings& settings);

// From the file's header; empty if it is absent.
std::string setting(const llama_model& weights, const std::string& key);
// See ModelLimits.
double experts_used(const llama_model& weights);
bool has_state(const llama_model& weights);
// Whether the CPU multiplies by any of its weights.
bool uses_cpu(const llama_model& weights, const ModelSettings& settings);

} // namespace ssd::llama
