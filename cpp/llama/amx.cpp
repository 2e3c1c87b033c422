#include "llama/amx.h"

#include <ggml-cpp.h>

#include <array>
#include <cstdint>
#include <future>
#include <string_view>

#include "llama/devices.h"

namespace ssd::llama {
namespace {

bool first_tile_has_rows() {
  constexpr std::size_t kRowCounts = 48; // where they begin in the configuration
  alignas(64) std::array<std::uint8_t, 64> configuration{};
#ifdef __x86_64__
  asm volatile("sttilecfg %0" : "=m"(configuration));
#endif
  return configuration[kRowCounts] != 0;
}

// A product of depth zero makes llama.cpp configure this thread's tiles, and use none of them.
bool configures_tiles(ggml_backend_dev_t cpu, ggml_backend_buffer_type_t amx) {
  const ggml_context_ptr context(
      ggml_init({.mem_size = 2 * ggml_graph_overhead(), .mem_buffer = nullptr, .no_alloc = true}));
  const ggml_backend_ptr backend(ggml_backend_dev_init(cpu, nullptr));
  if (!context || !backend) {
    return false;
  }
  ggml_tensor* weights = ggml_new_tensor_2d(context.get(), GGML_TYPE_Q4_K, 256, 32);
  const ggml_backend_buffer_ptr buffer(
      ggml_backend_alloc_ctx_tensors_from_buft(context.get(), amx));
  if (!buffer) {
    return false;
  }
  ggml_set_no_alloc(context.get(), false);
  ggml_tensor* inputs = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, 256, 2);
  ggml_cgraph* graph = ggml_new_graph(context.get());
  ggml_build_forward_expand(graph, ggml_mul_mat(context.get(), weights, inputs));
  weights->ne[0] = inputs->ne[0] = 0; // ggml will not make such a product
  cpu_function<ggml_backend_set_n_threads_t>("ggml_backend_set_n_threads")(backend.get(), 1);
  ggml_backend_graph_compute(backend.get(), graph);
  return first_tile_has_rows();
}

} // namespace

void withdraw_miscompiled_amx() {
  ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  if (cpu == nullptr) {
    return;
  }
  // This is llama.cpp's own list, which ends with a null. AMX is first in it, if it is there.
  ggml_backend_buffer_type_t* kinds =
      cpu_function<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts")(cpu);
  const bool has_amx =
      *kinds != nullptr && ggml_backend_buft_name(*kinds) == std::string_view("AMX");
  // A new thread has no configuration from other code, and takes llama.cpp's away with it.
  if (has_amx && !std::async(std::launch::async, configures_tiles, cpu, *kinds).get()) {
    for (; *kinds != nullptr; ++kinds) {
      kinds[0] = kinds[1];
    }
  }
}

} // namespace ssd::llama
