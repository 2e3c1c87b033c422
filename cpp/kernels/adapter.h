// The products of a LoRA adapter. Its matrices are as narrow as its rank, which is too narrow for
// the packed kernels, so these are plain arithmetic on floats.
#pragma once

#include <ggml.h>

#include <span>
#include <vector>

#include "kernels/product.h"

namespace ssd::kernels {

bool is_of_an_adapter(const ggml_tensor& weights);

// A copy in panels of rows. A row's sum stays in one lane, so it is the same in any batch.
class AdapterMatrix {
public:
  static constexpr int kPanelRows = 16;

  explicit AdapterMatrix(const ggml_tensor& weights);

  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int depth() const { return depth_; }
  [[nodiscard]] int panels() const { return (rows_ + kPanelRows - 1) / kPanelRows; }
  // Writes that panel's rows of `out`.
  void multiply(int expert, int panel, const float* column, float* out) const;

private:
  [[nodiscard]] std::size_t start_of(int expert, int panel) const;

  int rows_;
  int depth_;
  std::vector<float> values_; // [expert][panel][depth][row]
};

class AdapterProduct final : public Stage {
public:
  AdapterProduct(const AdapterMatrix& matrix, const FloatColumns& in, const Routing& routing,
                 float* out);

  Items begin(int thread, int threads) override;
  void run(int begin, int end, int thread) override;

private:
  const AdapterMatrix& matrix_;
  FloatColumns in_;
  Routing routing_;
  int outputs_; // columns
  float* out_;
};

} // namespace ssd::kernels
