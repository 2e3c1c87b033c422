// Attaches our kernels to the part of a llama.cpp graph that runs on the CPU.
//
// The scheduler shows every node to a callback before it computes any. There we turn matrix
// products, attention and writes to the KV cache into custom operations. llama.cpp does not promise
// that this works, which is why its version is pinned and the result is checked when a model loads.
//
// Where we compute attention, the cache's data lies head by head, not cell by cell as llama.cpp
// believes. Its bookkeeping of sequences still works; saving state and shifting positions do not.
#pragma once

#include <ggml.h>

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "kernels/attention.h"
#include "kernels/pages.h"
#include "kernels/weights.h"

namespace ssd::kernels {

// Serves one llama.cpp context, which it must outlive, from one thread at a time.
class GraphHook {
public:
  // `may_own_caches` is false if llama.cpp might copy a cache: to a device, or into a checkpoint.
  GraphHook(const KernelSet& kernels, bool may_own_caches);
  GraphHook(const GraphHook&) = delete;
  GraphHook& operator=(const GraphHook&) = delete;

  // For llama_context_params::cb_eval, with the hook as its user data.
  static bool on_node(ggml_tensor* node, bool ask, void* hook);

  // Until this is called the hook only surveys the graph. The KV cache must be empty.
  void activate(int threads);

  // Call before each batch, with the number of threads that will compute it.
  void begin_pass(int threads);
  // For later passes; see AttentionPlan::update.
  void set_window(int tokens) { window_ = tokens; }

  // Whether everything seen since activation gives the same bits in any batch.
  [[nodiscard]] bool batch_invariant() const { return batch_invariant_; }
  [[nodiscard]] const char* name() const { return kernels_.name; }

private:
  using OpParams = std::array<std::int32_t, GGML_MAX_OP_PARAMS / sizeof(std::int32_t)>;

  // One layer's keys, or its values.
  struct Cache {
    CacheView view{};
    std::vector<std::uint64_t> written_at; // by cell
  };

  struct Plan {
    const ggml_tensor* mask = nullptr;
    AttentionPlan plan;
  };

  void survey(const ggml_tensor& node);
  void take_over(ggml_tensor& node);
  void prepare(const ggml_tensor& node);
  void prepare_attention(const ggml_tensor& node);
  [[nodiscard]] const Plan* find_plan(const ggml_tensor* mask) const;
  [[nodiscard]] Attention describe_attention(const ggml_tensor& node) const;

  OpParams custom_op(ggml_custom_op_t function);
  static void run_product(ggml_tensor* node, int thread, int threads, void* hook);
  static void run_cache_write(ggml_tensor* node, int thread, int threads, void* hook);
  static void run_attention(ggml_tensor* node, int thread, int threads, void* hook);

  Team team_;
  const KernelSet& kernels_;
  OpParams product_op_;
  OpParams cache_write_op_;
  OpParams attention_op_;
  std::vector<const ggml_tensor*> weights_seen_;
  std::unique_ptr<PackedWeights> weights_;
  std::unordered_map<const ggml_tensor*, Cache> caches_;
  std::unordered_map<const ggml_tensor*, float> attention_scales_; // a custom node has no room
  std::uint64_t writes_ = 0;
  std::vector<Plan> plans_; // one for each mask in a pass
  Scratch scratch_;
  int threads_ = 1;
  int window_ = 0;
  bool owns_caches_; // every node that touches one is ours to compute
  bool batch_invariant_;
};

} // namespace ssd::kernels
