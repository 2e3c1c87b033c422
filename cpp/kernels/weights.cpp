#include "kernels/weights.h"

#include <ggml-backend.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <string_view>
#include <vector>

#include "kernels/adapter.h"

namespace ssd::kernels {
namespace {

constexpr std::size_t kJobBytes = std::size_t{4} << 20;

struct PackJob {
  const PackedMatrix* matrix;
  const std::byte* source;
  std::size_t begin; // rows
  std::size_t end;

  void run() const {
    matrix->pack(source, begin, end);
    const std::size_t row_bytes = matrix->source_row_bytes();
    release_pages({source + row_bytes * begin, source + row_bytes * end});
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

// An adapter's buffer is named after the model's, but is a copy, which releasing would erase.
bool is_mapped(const ggml_tensor& tensor) {
  return tensor.op == GGML_OP_NONE && !is_of_an_adapter(tensor) && tensor.buffer != nullptr &&
         ggml_backend_buffer_name(tensor.buffer) == std::string_view("CPU_Mapped");
}

} // namespace

bool is_packable(const KernelSet& kernels, const ggml_tensor& weights) {
  return kernels.matrix(weights.type) != nullptr && weights.ne[0] % kBlockValues == 0 &&
         weights.ne[3] == 1 && !ggml_is_empty(&weights) && ggml_is_contiguous(&weights) &&
         is_mapped(weights);
}

void release_if_mapped(const ggml_tensor& tensor) {
  if (is_mapped(tensor)) {
    release_pages({static_cast<const std::byte*>(tensor.data), ggml_nbytes(&tensor)});
  }
}

PackedWeights::PackedWeights(const KernelSet& kernels, std::span<const ggml_tensor* const> tensors,
                             int threads, const PackedWeights* shared) {
  if (shared != nullptr) {
    matrices_ = shared->matrices_;
  }
  std::vector<const ggml_tensor*> distinct;
  std::size_t total = 0;
  for (const ggml_tensor* tensor : tensors) {
    const auto [entry, is_new] = matrices_.try_emplace(
        tensor, *kernels.matrix(tensor->type), tensor->type, static_cast<int>(tensor->ne[0]),
        static_cast<int>(tensor->ne[1]), static_cast<int>(tensor->ne[2]));
    if (is_new) {
      distinct.push_back(tensor);
      total += entry->second.size();
    }
  }

  pages_ = allocate_pages(std::max<std::size_t>(total, 1));
  std::byte* unused = pages_.get();
  std::vector<PackJob> jobs;
  for (const ggml_tensor* tensor : distinct) {
    PackedMatrix& matrix = matrices_.at(tensor);
    matrix.place_at(unused);
    unused += matrix.size();
    const auto rows = static_cast<std::size_t>(ggml_nrows(tensor));
    const std::size_t at_once = matrix.panels_in(kJobBytes) * matrix.kernels().panel_rows;
    for (std::size_t begin = 0; begin < rows; begin += at_once) {
      jobs.push_back({.matrix = &matrix,
                      .source = static_cast<const std::byte*>(tensor->data),
                      .begin = begin,
                      .end = std::min(rows, begin + at_once)});
    }
  }
  run_all(jobs, threads);
}

const PackedMatrix* PackedWeights::find(const ggml_tensor* weights) const {
  const auto found = matrices_.find(weights);
  return found == matrices_.end() ? nullptr : &found->second;
}

} // namespace ssd::kernels
