#include "kernels/stock_nodes.h"

#include <algorithm>
#include <array>
#include <new>
#include <optional>

#include "kernels/activations.h"

namespace ssd::kernels {
namespace {

constexpr std::size_t kGraphNodes = 16;
constexpr std::int64_t kFewestSlicedValues = 1 << 13;
constexpr std::int64_t kMostValuesAtOnce = 1 << 16;
constexpr int kSlicedSources = 3;
constexpr int kWhole = -1;

int outermost_dimension(const ggml_tensor& node) { return ggml_n_dims(&node) - 1; }

// The dimension of a source that goes with the node's outermost, or kWhole if every slice reads all
// of it. Nothing if the node cannot be sliced.
std::optional<int> source_dimension(const ggml_tensor& node, int index) {
  constexpr int kTokens = 2;
  const int outermost = outermost_dimension(node);
  const ggml_tensor* source = node.src[index];
  const auto if_as_long = [&](int dimension) {
    return source->ne[dimension] == node.ne[outermost] ? std::optional(dimension) : std::nullopt;
  };
  // For an operation that can be sliced along one dimension only.
  const auto along = [&](int dimension, std::array<int, kSlicedSources> of_sources) {
    if (outermost != dimension) {
      return std::optional<int>();
    }
    return of_sources.at(index) == kWhole ? kWhole : if_as_long(of_sources.at(index));
  };
  if (source == nullptr) {
    return kWhole;
  }
  switch (node.op) {
  case GGML_OP_ROPE: // the values, their positions, and factors for the frequencies
    return along(kTokens, {kTokens, 0, kWhole});
  case GGML_OP_ADD_ID: // the values, the experts' biases, and the tokens' experts
    return along(kTokens, {kTokens, kWhole, 1});
  case GGML_OP_GET_ROWS: // a table, and the numbers of its rows
    return along(1, {kWhole, 0, 0});
  case GGML_OP_MUL_MAT: // a rotation, and the rows that it turns
    return along(1, {kWhole, 1, kWhole});
  case GGML_OP_CPY:
  case GGML_OP_CONT:
  case GGML_OP_CONCAT:
  case GGML_OP_REPEAT:
  case GGML_OP_SET_ROWS:
    return std::nullopt;
  default:
    return source->ne[outermost] == 1 ? kWhole : if_as_long(outermost);
  }
}

void narrow(ggml_tensor& tensor, int dimension, int begin, int end) {
  tensor.data = static_cast<std::byte*>(tensor.data) + tensor.nb[dimension] * begin;
  tensor.ne[dimension] = end - begin;
}

// Experts' results are weighted so. llama.cpp does it a value at a time, at a tenth of a pass's
// cost.
bool scales_rows(const ggml_tensor& node) {
  const auto is_plain = [](const ggml_tensor* tensor) {
    return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor);
  };
  return node.op == GGML_OP_MUL && node.src[1]->ne[0] == 1 &&
         ggml_nrows(node.src[1]) == ggml_nrows(&node) && is_plain(&node) && is_plain(node.src[0]) &&
         is_plain(node.src[1]);
}

void scale_rows(const ggml_tensor& node) {
  const auto* in = static_cast<const float*>(node.src[0]->data);
  auto* out = static_cast<float*>(node.data);
  for (const float factor :
       std::span(static_cast<const float*>(node.src[1]->data), ggml_nrows(&node))) {
    out = std::transform(in, in + node.ne[0], out, [=](float value) { return value * factor; });
    in += node.ne[0];
  }
}

} // namespace

void StockBackends::reserve(int threads, const KernelSet& kernels) {
  kernels_ = &kernels;
  while (std::ssize(backends_) < threads) {
    ggml_backend_ptr backend(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
    ggml_context_ptr context(ggml_init({.mem_size = ggml_graph_overhead_custom(kGraphNodes, false),
                                        .mem_buffer = nullptr,
                                        .no_alloc = true}));
    if (!backend || !context) {
      throw std::bad_alloc();
    }
    ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend.get()));
    reinterpret_cast<ggml_backend_set_n_threads_t>(
        ggml_backend_reg_get_proc_address(cpu, "ggml_backend_set_n_threads"))(backend.get(), 1);
    ggml_cgraph* graph = ggml_new_graph_custom(context.get(), kGraphNodes, false);
    backends_.push_back(
        {.backend = std::move(backend), .context = std::move(context), .graph = graph});
  }
}

void StockBackends::compute(std::span<ggml_tensor> nodes, int thread) const {
  const Backend& own = backends_[thread];
  const auto is_ours = [](const ggml_tensor& node) {
    return scales_rows(node) || is_activation(node);
  };
  while (!nodes.empty()) {
    const std::span some = nodes.first(std::min(nodes.size(), kGraphNodes));
    const std::span stock(some.begin(), std::ranges::find_if(some, is_ours));
    if (stock.empty()) {
      scales_rows(nodes.front()) ? scale_rows(nodes.front())
                                 : compute_activation(*kernels_, nodes.front());
      nodes = nodes.subspan(1);
      continue;
    }
    ggml_graph_clear(own.graph);
    for (ggml_tensor& node : stock) {
      ggml_graph_add_node(own.graph, &node);
    }
    if (ggml_backend_graph_compute(own.backend.get(), own.graph) != GGML_STATUS_SUCCESS) {
      throw std::bad_alloc();
    }
    nodes = nodes.subspan(stock.size());
  }
}

bool SerialNodes::suits(const ggml_tensor& node) {
  return ggml_nelements(&node) <= kMostValuesAtOnce || is_activation(node);
}

Items SerialNodes::begin(int thread, int /*threads*/) {
  backends_.compute(nodes_, thread);
  return {};
}

bool SlicedNode::suits(const ggml_tensor& node) {
  if (ggml_nelements(&node) < kFewestSlicedValues || outermost_dimension(node) == 0) {
    return false;
  }
  for (int index = 0; index < kSlicedSources; ++index) {
    if (!source_dimension(node, index)) {
      return false;
    }
  }
  return node.src[kSlicedSources] == nullptr;
}

Items SlicedNode::begin(int /*thread*/, int /*threads*/) {
  const std::int64_t slices = node_.ne[outermost_dimension(node_)];
  return {.count = static_cast<int>(slices),
          .most_at_once = static_cast<int>(kMostValuesAtOnce * slices / ggml_nelements(&node_))};
}

void SlicedNode::run(int begin, int end, int thread) {
  ggml_tensor slice = node_;
  std::array<ggml_tensor, kSlicedSources> sources;
  narrow(slice, outermost_dimension(node_), begin, end);
  for (int index = 0; index < kSlicedSources; ++index) {
    if (const int dimension = source_dimension(node_, index).value_or(kWhole);
        dimension != kWhole) {
      slice.src[index] = &(sources[index] = *node_.src[index]);
      narrow(sources[index], dimension, begin, end);
    }
  }
  backends_.compute({&slice, 1}, thread);
}

} // namespace ssd::kernels
