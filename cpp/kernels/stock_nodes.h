// The light nodes between our kernels, such as norms and sums. llama.cpp's own code computes them,
// but on the team's threads, so that they need none of its barriers.
#pragma once

#include <ggml-cpp.h>

#include <span>
#include <vector>

#include "kernels/kernel_set.h"
#include "kernels/team.h"

namespace ssd::kernels {

// llama.cpp's CPU backend, once for each thread and with no threads of its own.
class StockBackends {
public:
  // From now on, `kernels` compute the activations that they have.
  void reserve(int threads, const KernelSet& kernels);
  void compute(std::span<ggml_tensor> nodes, int thread) const;

private:
  struct Backend {
    ggml_backend_ptr backend;
    ggml_context_ptr context;
    ggml_cgraph* graph;
  };

  std::vector<Backend> backends_;
  const KernelSet* kernels_ = nullptr;
};

// Nodes that one thread computes in turn.
class SerialNodes final : public Stage {
public:
  explicit SerialNodes(const StockBackends& backends) : backends_(backends) {}

  // Whether one thread is soon done with it.
  static bool suits(const ggml_tensor& node);
  void add(const ggml_tensor& node) { nodes_.push_back(node); }

  Items begin(int thread, int threads) override;
  void run(int /*begin*/, int /*end*/, int /*thread*/) override {}

private:
  const StockBackends& backends_;
  std::vector<ggml_tensor> nodes_;
};

// A node that is shared out along its outermost dimension, which is mostly the tokens.
class SlicedNode final : public Stage {
public:
  SlicedNode(const StockBackends& backends, const ggml_tensor& node)
      : backends_(backends), node_(node) {}

  // Whether it can be sliced, and is large enough for that to pay.
  static bool suits(const ggml_tensor& node);

  Items begin(int thread, int threads) override;
  void run(int begin, int end, int thread) override;

private:
  const StockBackends& backends_;
  ggml_tensor node_;
};

} // namespace ssd::kernels
