#include "kernels/weights.h"

#include <ggml-backend.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <string_view>
#include <vector>

namespace ssd::kernels {
namespace {

constexpr std::size_t kJobBytes = std::size_t{4} << 20;

struct PackJob {
  const PackedMatrix* matrix;
  const std::byte* source;
  int begin;
  int end;

  void run() const {
    pack_panels(*matrix, source, begin, end);
    const int last_row = std::min(matrix->rows, end * kPanelRows);
    release_pages(
        {source + matrix->row_bytes * begin * kPanelRows, source + matrix->row_bytes * last_row});
  }
};

void run_all(std::span<const PackJob> jobs, int threads) {
  std::atomic<std::size_t> next{0};
  const auto work = [&] {
    for (std::size_t job = next++; job < jobs.size(); job = next++) {
      jobs[job].run();
    }
  };
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < threads; ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (auto& helper : helpers) {
    helper.get();
  }
}

} // namespace

std::optional<WeightType> weight_type(ggml_type type) {
  switch (type) {
  case GGML_TYPE_Q4_0:
    return WeightType::Q4_0;
  case GGML_TYPE_Q5_0:
    return WeightType::Q5_0;
  case GGML_TYPE_Q4_K:
    return WeightType::Q4_K;
  case GGML_TYPE_Q5_K:
    return WeightType::Q5_K;
  case GGML_TYPE_Q6_K:
    return WeightType::Q6_K;
  case GGML_TYPE_Q8_0:
    return WeightType::Q8_0;
  default:
    return std::nullopt;
  }
}

bool is_packable(const ggml_tensor& weights) {
  return weight_type(weights.type) && weights.op == GGML_OP_NONE && ggml_is_matrix(&weights) &&
         ggml_is_contiguous(&weights) && weights.buffer != nullptr &&
         ggml_backend_buffer_name(weights.buffer) == std::string_view("CPU_Mapped");
}

PackedWeights::PackedWeights(const KernelSet& kernels, std::span<const ggml_tensor* const> tensors,
                             int threads) {
  std::vector<const ggml_tensor*> distinct;
  std::size_t total = 0;
  for (const ggml_tensor* tensor : tensors) {
    const std::optional<WeightType> type = weight_type(tensor->type);
    if (type && !matrices_.contains(tensor)) {
      const PackedMatrix matrix{.kernels = kernels.matrix(*type),
                                .rows = static_cast<int>(tensor->ne[1]),
                                .depth = static_cast<int>(tensor->ne[0]),
                                .row_bytes = tensor->nb[1]};
      matrices_.emplace(tensor, matrix);
      distinct.push_back(tensor);
      total += matrix.size();
    }
  }

  pages_ = allocate_pages(std::max<std::size_t>(total, 1));
  std::byte* unused = pages_.get();
  std::vector<PackJob> jobs;
  for (const ggml_tensor* tensor : distinct) {
    PackedMatrix& matrix = matrices_.at(tensor);
    matrix.panels = unused;
    unused += matrix.size();
    const int panels = matrix.panels_in(kJobBytes);
    for (int begin = 0; begin < matrix.panel_count(); begin += panels) {
      jobs.push_back({.matrix = &matrix,
                      .source = static_cast<const std::byte*>(tensor->data),
                      .begin = begin,
                      .end = std::min(matrix.panel_count(), begin + panels)});
    }
  }
  run_all(jobs, threads);
}

const PackedMatrix* PackedWeights::find(const ggml_tensor* weights) const {
  const auto found = matrices_.find(weights);
  return found == matrices_.end() ? nullptr : &found->second;
}

} // namespace ssd::kernels
