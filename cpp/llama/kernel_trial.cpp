#include "llama/kernel_trial.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <cmath>
#include <new>
#include <vector>

#include "kernels/program.h"
#include "llama/devices.h"
#include "llama/log.h"
#include "platform/threads.h"

namespace ssd::llama {
namespace {

constexpr int kRows = 2048;
constexpr int kDepth = 4096;
constexpr int kRepeats = 7;

template <class Pointer> Pointer checked(Pointer pointer) {
  if (!pointer) {
    throw std::bad_alloc();
  }
  return pointer;
}

std::vector<float> wave(int count) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) {
    values[i] = std::sin(static_cast<float>(i));
  }
  return values;
}

std::vector<std::byte> quantized_rows(ggml_type type) {
  std::vector<std::byte> row(ggml_row_size(type, kDepth));
  ggml_quantize_chunk(type, wave(kDepth).data(), row.data(), 0, 1, kDepth, nullptr);
  std::vector<std::byte> rows;
  rows.reserve(row.size() * kRows);
  for (int i = 0; i < kRows; ++i) {
    rows.insert(rows.end(), row.begin(), row.end());
  }
  return rows;
}

// One weight matrix, laid out for each side.
class Contest {
public:
  Contest(const kernels::KernelSet& kernels, ggml_type type)
      : weights_(ggml_new_tensor_2d(context_.get(), type, kDepth, kRows)),
        packed_(*kernels.matrix(type), type, kDepth, kRows, 1),
        pages_(allocate_pages(packed_.size())) {
    const std::vector<std::byte> rows = quantized_rows(type);
    packed_.place_at(pages_.get());
    packed_.pack(rows.data(), 0, kRows);
    place_weights();
    ggml_backend_tensor_set(weights_, rows.data(), 0, rows.size());
  }

  TrialSeconds run(int columns) {
    ggml_context* context = context_.get();
    ggml_tensor* in = ggml_new_tensor_2d(context, GGML_TYPE_F32, kDepth, columns);
    ggml_tensor* out = ggml_mul_mat(context, weights_, in);
    ggml_cgraph* theirs = ggml_new_graph(context);
    ggml_build_forward_expand(theirs, out);
    const auto backend = checked(ggml_backend_ptr(ggml_backend_dev_init(cpu_, nullptr)));
    cpu_function<ggml_backend_set_n_threads_t>("ggml_backend_set_n_threads")(backend.get(), 1);
    buffers_.emplace_back(checked(ggml_backend_alloc_ctx_tensors(context, backend.get())));
    ggml_backend_tensor_set(in, wave(kDepth * columns).data(), 0, ggml_nbytes(in));

    kernels::Workspace workspace;
    kernels::Program ours(workspace);
    ours.add_product(*out, packed_);

    TrialSeconds best{.ours = INFINITY, .theirs = INFINITY};
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      const double began = thread_seconds();
      kernels::run_alone(ours.stages());
      const double between = thread_seconds();
      ggml_backend_graph_compute(backend.get(), theirs);
      best = {.ours = std::min(best.ours, between - began),
              .theirs = std::min(best.theirs, thread_seconds() - between)};
    }
    return best;
  }

private:
  // As llama.cpp does: in the first of the CPU's special buffers that can multiply them.
  void place_weights() {
    const auto special =
        cpu_function<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts");
    ggml_context* context = context_.get();
    const ggml_tensor* product =
        ggml_mul_mat(context, weights_, ggml_new_tensor_2d(context, GGML_TYPE_F32, kDepth, 1));
    ggml_backend_buffer_type_t chosen = ggml_backend_dev_buffer_type(cpu_);
    for (const auto* kind = special != nullptr ? special(cpu_) : nullptr;
         kind != nullptr && *kind != nullptr; ++kind) {
      const auto empty = checked(ggml_backend_buffer_ptr(ggml_backend_buft_alloc_buffer(*kind, 0)));
      weights_->buffer = empty.get();
      const bool supported = ggml_backend_dev_supports_op(cpu_, product);
      weights_->buffer = nullptr;
      if (supported) {
        chosen = *kind;
        break;
      }
    }
    ggml_backend_buffer_t buffer = checked(
        ggml_backend_buft_alloc_buffer(chosen, ggml_backend_buft_get_alloc_size(chosen, weights_)));
    buffers_.emplace_back(buffer);
    ggml_backend_tensor_alloc(buffer, weights_, ggml_backend_buffer_get_base(buffer));
  }

  ggml_backend_dev_t cpu_ = checked(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
  ggml_context_ptr context_{checked(
      ggml_init({.mem_size = 8 * ggml_graph_overhead(), .mem_buffer = nullptr, .no_alloc = true}))};
  std::vector<ggml_backend_buffer_ptr> buffers_;
  ggml_tensor* weights_;
  kernels::PackedMatrix packed_;
  Pages pages_;
};

} // namespace

TrialSeconds time_kernels(const kernels::KernelSet& kernels) {
  initialize();
  TrialSeconds total;
  for (const ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_Q4_K, GGML_TYPE_Q8_0}) {
    Contest contest(kernels, type);
    for (const int columns : {1, 4}) {
      const auto [ours, theirs] = contest.run(columns);
      total = {.ours = total.ours + ours, .theirs = total.theirs + theirs};
    }
  }
  return total;
}

} // namespace ssd::llama
