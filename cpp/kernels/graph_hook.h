// Attaches our kernels to the part of a llama.cpp graph that runs on the CPU.
//
// The scheduler shows every node to a callback before it computes any. There we gather each run of
// nodes that we can compute into a program. The run's first node becomes a custom operation that
// runs the program, and the others are skipped. Mostly the whole graph is one run. llama.cpp does
// not promise that this works, which is why its version is pinned.
//
// Where we compute attention, the cache's data lies head by head, not cell by cell as llama.cpp
// believes. Its bookkeeping of sequences still works. Shifting positions does not, and saving a
// sequence needs our help.
#pragma once

#include <ggml.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>

#include "kernels/adapter.h"
#include "kernels/graph_nodes.h"
#include "kernels/output_layer.h"
#include "kernels/program.h"
#include "kernels/recurrent_layers.h"
#include "kernels/survey.h"
#include "kernels/weights.h"

namespace ssd::kernels {

using Caches = std::unordered_map<const ggml_tensor*, std::shared_ptr<Cache>>;

// Serves one llama.cpp context, which it must outlive, from one thread at a time.
class GraphHook {
public:
  enum class Memory : std::uint8_t {
    Theirs,  // llama.cpp might copy a cache, to a device or into a checkpoint.
    Ours,    // We may lay out the KV cache, while llama.cpp keeps track of its cells.
    Planned, // We also hold the recurrent states, and a PassPlan says where each token stands.
  };

  GraphHook(const KernelSet& kernels, Memory memory);
  GraphHook(const GraphHook&) = delete;
  GraphHook& operator=(const GraphHook&) = delete;

  // For llama_context_params::cb_eval, with the hook as its user data.
  static bool on_node(ggml_tensor* node, bool ask, void* hook);

  // Until this is called the hook only surveys the graph. The KV cache must be empty. Returns
  // whether the kernels passed their check, and cover all that a plan needs; if not, the context
  // must not be used again. The matrices and caches of `other` are shared with it, so it must
  // outlive this hook. It may be null.
  [[nodiscard]] bool activate(int threads, const GraphHook* other);
  [[nodiscard]] bool is_active() const { return weights_ != nullptr; }
  [[nodiscard]] bool lock_weights() const { return weights_->lock(); }

  // A draft calls this right after activation, so that set_shortlist() can take effect.
  void allow_shortlists(int vocabulary, int longest);
  // For later passes; see OutputLayer. It does nothing if that layer is not ours to compute.
  void set_shortlist(std::span<const std::int32_t> tokens);

  // Call before each batch. Both arguments must last until it has been computed.
  void begin_pass(Team& team, const std::function<bool()>& stop);
  // For later passes; see AttentionPlan::update.
  void set_window(int tokens) { window_ = tokens; }

  // A device that took over a long pass has read the matrices from the mapped file, whose pages
  // are then resident beside the packed ones. This releases them.
  void release_mapped_weights() const;

  // Whether a graph has had work that llama.cpp should share among threads of its own. Those then
  // make up the team.
  [[nodiscard]] bool leaves_heavy_nodes() const { return leaves_heavy_nodes_; }
  // Whether everything seen since activation gives the same bits in any batch.
  [[nodiscard]] bool batch_invariant() const { return owns_caches_ && !leaves_heavy_nodes_; }
  [[nodiscard]] bool owns_caches() const { return owns_caches_; }
  // It is empty unless we lay them out.
  [[nodiscard]] const Caches& caches() const { return caches_; }
  // Returns null unless the memory is planned.
  [[nodiscard]] RecurrentLayers* recurrent_layers() const { return recurrent_.get(); }
  [[nodiscard]] const char* name() const { return kernels_.name; }

  // Before a pass, set the position of each of its tokens.
  std::array<std::int32_t, PassPlan::kMostTokens> positions{};

private:
  using OpParams = std::array<std::int32_t, GGML_MAX_OP_PARAMS / sizeof(std::int32_t)>;

  [[nodiscard]] bool passes_check() const;
  void take_over(ggml_tensor& node);
  bool add_to(Program& program, const ggml_tensor& node);
  std::unique_ptr<Stage> cache_stage(const ggml_tensor& node);
  static void run_program(ggml_tensor* node, int thread, int threads, void* hook);

  const KernelSet& kernels_;
  ggml_backend_dev_t accelerator_ = accelerator();
  OpParams program_op_{};
  Survey survey_;
  std::unique_ptr<PackedWeights> weights_;
  std::unordered_map<const ggml_tensor*, AdapterMatrix> adapter_;
  std::unique_ptr<OutputLayer> output_layer_;
  Caches caches_;
  std::unique_ptr<RecurrentLayers> recurrent_;
  Workspace workspace_;
  // By their first nodes. llama.cpp builds its graphs in the same memory, so these stay few.
  std::unordered_map<const ggml_tensor*, std::unique_ptr<Program>> programs_;
  Program* open_program_ = nullptr; // that the next node may join
  Team* team_ = nullptr;
  const std::function<bool()>* stop_ = nullptr;
  int window_ = 0;
  bool owns_caches_; // every node that touches one is ours to compute
  bool leaves_heavy_nodes_ = false;
};

} // namespace ssd::kernels
