#include "kernels/output_layer.h"

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "kernels/weights.h"

namespace ssd::kernels {
namespace {

// The system maps far more of the file than the row that is read.
constexpr int kRowsBetweenReleases = 256;

} // namespace

class OutputLayer::Scatter final : public Stage {
public:
  Scatter(OutputLayer& layer, float* logits, int columns)
      : layer_(layer), logits_(logits), columns_(columns) {}

  // The last column moves first, so that none overwrites one that has yet to move.
  Items begin(int /*thread*/, int /*threads*/) override {
    const std::size_t listed = layer_.in_use_.rows();
    const std::size_t all = layer_.whole_.rows();
    for (int column = columns_ - 1; listed < all && column >= 0; --column) {
      layer_.column_.assign(logits_ + listed * column, logits_ + listed * (column + 1));
      float* out = logits_ + all * column;
      std::fill_n(out, all, -std::numeric_limits<float>::infinity());
      for (std::size_t row = 0; row < listed; ++row) {
        out[layer_.tokens_[row]] = layer_.column_[row];
      }
    }
    return {};
  }
  void run(int /*begin*/, int /*end*/, int /*thread*/) override {}

private:
  OutputLayer& layer_;
  float* logits_;
  int columns_;
};

OutputLayer::OutputLayer(const ggml_tensor& source, const PackedMatrix& whole,
                         int longest_shortlist)
    : source_(source), whole_(whole), shortened_(whole.kernels(), source.type, whole.depth(),
                                                 std::min(longest_shortlist, whole.rows() - 1), 1),
      in_use_(whole) {}

void OutputLayer::set_shortlist(std::span<const std::int32_t> tokens) {
  in_use_ = whole_;
  const auto count = static_cast<int>(tokens.size());
  if (count == 0 || count > shortened_.rows()) {
    return;
  }
  if (!pages_) {
    tokens_.resize(shortened_.rows(), -1);
    pages_ = allocate_pages(shortened_.size());
    shortened_.place_at(pages_.get());
  }
  for (int row = 0; row < count; ++row) {
    const std::int32_t token = tokens[row];
    if (token < 0 || token >= whole_.rows()) {
      throw std::logic_error("a shortlisted token is not in the vocabulary");
    }
    if (tokens_[row] == token) {
      continue;
    }
    tokens_[row] = token;
    shortened_.pack_row(static_cast<const std::byte*>(source_.data) + source_.nb[1] * token, row);
    if (++rows_read_ == kRowsBetweenReleases) {
      rows_read_ = 0;
      release_if_mapped(source_);
    }
  }
  in_use_ = shortened_.first_rows(count);
}

std::unique_ptr<Stage> OutputLayer::scatter(float* logits, int columns) {
  return std::make_unique<Scatter>(*this, logits, columns);
}

} // namespace ssd::kernels
