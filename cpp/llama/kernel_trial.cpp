#include "llama/kernel_trial.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <new>
#include <vector>

#include "decode/clock.h"
#include "kernels/weights.h"
#include "llama/devices.h"
#include "llama/log.h"

namespace ssd::llama {
namespace {

constexpr int kRows = 4096;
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

// One weight matrix, laid out for each side. Both run as graphs on ggml's threads.
class Contest {
public:
  Contest(const kernels::KernelSet& kernels, ggml_type type)
      : weights_(ggml_new_tensor_2d(context_.get(), type, kDepth, kRows)),
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): value() checks
        packed_{.kernels = kernels.matrix(kernels::weight_type(type).value()),
                .rows = kRows,
                .depth = kDepth,
                .row_bytes = weights_->nb[1]},
        pages_(kernels::allocate_pages(packed_.size())) {
    const std::vector<std::byte> rows = quantized_rows(type);
    packed_.panels = pages_.get();
    kernels::pack_panels(packed_, rows.data(), 0, packed_.panel_count());
    place_weights();
    ggml_backend_tensor_set(weights_, rows.data(), 0, rows.size());
  }

  TrialSeconds run(int columns, int threads) {
    ggml_context* context = context_.get();
    ggml_tensor* in = ggml_new_tensor_2d(context, GGML_TYPE_F32, kDepth, columns);
    ggml_cgraph* theirs = graph_of(ggml_mul_mat(context, weights_, in));
    ggml_cgraph* ours = graph_of(ggml_custom_4d(context, GGML_TYPE_F32, kRows, columns, 1, 1, &in,
                                                1, multiply, GGML_N_TASKS_MAX, this));
    const auto backend = checked(ggml_backend_ptr(ggml_backend_dev_init(cpu_, nullptr)));
    cpu_function<ggml_backend_set_n_threads_t>("ggml_backend_set_n_threads")(backend.get(),
                                                                             threads);
    buffers_.emplace_back(checked(ggml_backend_alloc_ctx_tensors(context, backend.get())));
    ggml_backend_tensor_set(in, wave(kDepth * columns).data(), 0, ggml_nbytes(in));
    scratch_.reserve(packed_.scratch_bytes(columns));

    const auto seconds = [&](ggml_cgraph* graph) {
      const Stopwatch stopwatch;
      ggml_backend_graph_compute(backend.get(), graph);
      return stopwatch.seconds();
    };
    TrialSeconds best{.ours = INFINITY, .theirs = INFINITY};
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      best = {.ours = std::min(best.ours, seconds(ours)),
              .theirs = std::min(best.theirs, seconds(theirs))};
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

  ggml_cgraph* graph_of(ggml_tensor* result) {
    ggml_cgraph* graph = ggml_new_graph(context_.get());
    ggml_build_forward_expand(graph, result);
    return graph;
  }

  static void multiply(ggml_tensor* node, int /*thread*/, int threads, void* contest) {
    auto& self = *static_cast<Contest*>(contest);
    kernels::Worker worker(self.team_, threads);
    kernels::multiply(self.packed_, static_cast<const float*>(node->src[0]->data),
                      static_cast<int>(node->ne[1]), static_cast<float*>(node->data),
                      self.scratch_.data(), worker);
  }

  kernels::Team team_;
  ggml_backend_dev_t cpu_ = checked(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
  ggml_context_ptr context_{checked(
      ggml_init({.mem_size = 8 * ggml_graph_overhead(), .mem_buffer = nullptr, .no_alloc = true}))};
  std::vector<ggml_backend_buffer_ptr> buffers_;
  ggml_tensor* weights_;
  kernels::PackedMatrix packed_;
  kernels::Pages pages_;
  kernels::Scratch scratch_;
};

TrialSeconds run_contests(const kernels::KernelSet& kernels, int threads) {
  TrialSeconds total;
  for (const ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_Q4_K, GGML_TYPE_Q8_0}) {
    Contest contest(kernels, type);
    for (const int columns : {1, 4}) {
      const auto [ours, theirs] = contest.run(columns, threads);
      total = {.ours = total.ours + ours, .theirs = total.theirs + theirs};
    }
  }
  return total;
}

} // namespace

TrialSeconds time_kernels(const kernels::KernelSet& kernels, int threads) {
  initialize();
  // On a thread that ends, and OpenMP's workers with it (see generation.h).
  return std::async(std::launch::async, run_contests, std::cref(kernels), threads).get();
}

} // namespace ssd::llama
