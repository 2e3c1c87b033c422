// A draft's output layer, which may compute the logits of only a shortlist of tokens.
#pragma once

#include <ggml.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/packed_matrix.h"
#include "kernels/team.h"
#include "platform/pages.h"

namespace ssd::kernels {

// The shortlist's rows are packed again into a matrix of their own, so a pass reads no others.
class OutputLayer {
public:
  // `whole` is the packed form of `source`, and both must outlive this.
  OutputLayer(const ggml_tensor& source, const PackedMatrix& whole, int longest_shortlist);

  // Later passes compute only these tokens, or all if there are none. It costs little if most keep
  // their places from the last call.
  void set_shortlist(std::span<const std::int32_t> tokens);

  [[nodiscard]] bool is_made_of(const ggml_tensor* weights) const { return weights == &source_; }
  // The reference stays valid, and follows the shortlist.
  [[nodiscard]] const PackedMatrix& matrix() const { return in_use_; }
  // This stage follows the product with matrix(). It moves each logit to its token's place, and
  // gives the other tokens minus infinity.
  [[nodiscard]] std::unique_ptr<Stage> scatter(float* logits, int columns);

private:
  class Scatter;

  const ggml_tensor& source_;
  const PackedMatrix& whole_;
  PackedMatrix shortened_;
  PackedMatrix in_use_;
  Pages pages_;
  std::vector<std::int32_t> tokens_; // These are the rows of `shortened_`.
  std::vector<float> column_;
  int rows_read_ = 0; // This counts from when the file's pages were last released.
};

} // namespace ssd::kernels
