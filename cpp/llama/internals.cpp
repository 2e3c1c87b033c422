#include "llama/internals.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <stdexcept>
#include <utility>

#include "llama/aborts.h"
#include "llama/log.h"
#include "platform/process.h"

// These three are exported, but declared only in a header that is not installed.
LLAMA_API std::map<ggml_backend_buffer_type_t, ssd::llama::BufferSizes>
llama_get_memory_breakdown(const llama_context* context);
LLAMA_API ggml_cgraph* llama_graph_reserve(llama_context* context, std::uint32_t tokens,
                                           std::uint32_t sequences, std::uint32_t outputs);
LLAMA_API std::uint32_t llama_model_get_tok_embd_rows(const llama_model* model,
                                                      const llama_token* tokens,
                                                      std::uint32_t count, float* out);

namespace ssd::llama {
namespace {

// A batch begins with these fields.
struct BatchLimits {
  std::size_t tokens;
  std::array<std::size_t, 3> row_widths;
  llama_seq_id sequences;
};

void* exported(const char* name) {
  return find_symbol(reinterpret_cast<const void*>(&llama_get_memory), name);
}

auto window_getter() {
  return reinterpret_cast<llama_memory_t (*)(llama_memory_t)>(
      exported("_ZNK19llama_kv_cache_iswa7get_swaEv"));
}

} // namespace

CacheKind kind_of(llama_memory_t memory) {
  const auto has_table = [&](const char* name) {
    // An object points past the two header entries of its class's table of virtual functions.
    constexpr int kTableHeader = 2;
    const auto* table = static_cast<void* const*>(exported(name));
    return memory != nullptr && table != nullptr &&
           *reinterpret_cast<void* const**>(memory) == table + kTableHeader;
  };
  if (has_table("_ZTV19llama_kv_cache_iswa") && window_getter() != nullptr) {
    return CacheKind::Windowed;
  }
  return has_table("_ZTV14llama_kv_cache") ? CacheKind::Plain : CacheKind::Other;
}

llama_memory_t window_cache_of(llama_memory_t memory) {
  return kind_of(memory) == CacheKind::Windowed ? window_getter()(memory) : nullptr;
}

std::vector<ggml_backend_t> device_backends(const llama_context& context) {
  const auto get_scheduler = reinterpret_cast<ggml_backend_sched_t (*)(const llama_context*)>(
      exported("_ZNK13llama_context9get_schedEv"));
  ggml_backend_sched_t scheduler = get_scheduler != nullptr ? get_scheduler(&context) : nullptr;
  std::vector<ggml_backend_t> backends;
  for (int index = 0; scheduler != nullptr && index < ggml_backend_sched_get_n_backends(scheduler);
       ++index) {
    ggml_backend_t backend = ggml_backend_sched_get_backend(scheduler, index);
    if (ggml_backend_dev_type(ggml_backend_get_device(backend)) != GGML_BACKEND_DEVICE_TYPE_CPU) {
      backends.push_back(backend);
    }
  }
  return backends;
}

void allow_sequences(llama_batch_ext& batch, const llama_context& context, int count) {
  void* const start = &batch;
  BatchLimits limits{};
  std::memcpy(&limits, start, sizeof limits);
  if (limits.tokens != llama_n_batch(&context) ||
      std::cmp_not_equal(limits.sequences, llama_n_seq_max(&context))) {
    throw std::runtime_error("this build of llama.cpp lays out its batches in an unknown way");
  }
  limits.sequences = count;
  std::memcpy(start, &limits, sizeof limits);
}

void read_embedding(const llama_model& model, llama_token token, std::span<float> row) {
  if (llama_model_get_tok_embd_rows(&model, &token, 1, row.data()) != row.size()) {
    throw std::runtime_error("llama.cpp gave no embedding for a token");
  }
}

BufferSizes buffer_sizes(const llama_context& context) {
  BufferSizes total;
  for (const auto& [type, sizes] : llama_get_memory_breakdown(&context)) {
    total.weights += sizes.weights;
    total.cache += sizes.cache;
    total.compute += sizes.compute;
  }
  return total;
}

std::vector<const ggml_tensor*> graph_of(llama_context& context, int tokens) {
  const LogCapture log;
  const AssertionsThrow assertions;
  ggml_cgraph* graph = llama_graph_reserve(&context, tokens, 1, 1);
  if (graph == nullptr) {
    throw std::runtime_error("its graph could not be built: " + log.first_error());
  }
  return {ggml_graph_nodes(graph), ggml_graph_nodes(graph) + ggml_graph_n_nodes(graph)};
}

} // namespace ssd::llama
