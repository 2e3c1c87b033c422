// Turns consecutive nodes of a graph into as few stages as it safely can.
#pragma once

#include <ggml.h>

#include <memory>
#include <vector>

#include "kernels/attention.h"
#include "kernels/product.h"
#include "kernels/stock_nodes.h"
#include "kernels/team.h"

namespace ssd::kernels {

// Serves one stage at a time, of any program.
struct Workspace {
  Scratch activations;
  Product::Workspace products;
  AttentionWorkspace attention;
  StockBackends backends;
};

// Nodes are added in the graph's order, and must outlive the program's last run.
class Program {
public:
  explicit Program(Workspace& workspace) : workspace_(workspace) {}

  void add_product(const ggml_tensor& node, const PackedMatrix& matrix);
  // Returns false for one that is better left to llama.cpp's threads.
  bool add_light(const ggml_tensor& node);
  void add(const ggml_tensor& node, std::unique_ptr<Stage> stage);

  [[nodiscard]] const Stages& stages() const { return stages_; }

private:
  template <class Kind, class... Arguments> Kind* append(Arguments&... arguments);

  Workspace& workspace_;
  Stages stages_;
  SerialNodes* serial_ = nullptr; // if it is the last stage
  // The latest of each, and the nodes from that product's first on.
  const ggml_tensor* quantized_ = nullptr;
  Quantization* quantization_ = nullptr;
  Product* product_ = nullptr;
  std::vector<const ggml_tensor*> since_product_;
};

} // namespace ssd::kernels
