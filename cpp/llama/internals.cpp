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

// These two are exported, but declared only in a header that is not installed.
LLAMA_API std::map<ggml_backend_buffer_type_t, ssd::llama::BufferSizes>
llama_get_memory_breakdown(const llama_context* context);
LLAMA_API ggml_cgraph* llama_graph_reserve(llama_context* context, std::uint32_t tokens,
                                           std::uint32_t sequences, std::uint32_t outputs);

namespace ssd::llama {
namespace {

// A batch begins with these fields.
struct BatchLimits {
  std::size_t tokens;
  std::array<std::size_t, 3> row_widths;
  llama_seq_id sequences;
};

} // namespace

llama_memory_t window_cache_of(llama_memory_t memory) {
  // An object points past the two header entries of its class's table of virtual functions.
  constexpr int kTableHeader = 2;
  const auto* library = reinterpret_cast<const void*>(&llama_get_memory);
  const auto* table = static_cast<void* const*>(find_symbol(library, "_ZTV19llama_kv_cache_iswa"));
  const auto get_swa = reinterpret_cast<llama_memory_t (*)(llama_memory_t)>(
      find_symbol(library, "_ZNK19llama_kv_cache_iswa7get_swaEv"));
  const bool is_that_class = memory != nullptr && table != nullptr &&
                             *reinterpret_cast<void* const**>(memory) == table + kTableHeader;
  return is_that_class && get_swa != nullptr ? get_swa(memory) : nullptr;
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
