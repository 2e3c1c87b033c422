#include "llama/reduction/graphs.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ssd::llama {
namespace {

constexpr std::size_t kMostTensors = 32;

// `tokens` has a row for each row of `values`, and the result has its shape.
ggml_tensor* gather(ggml_context* context, ggml_tensor* values, ggml_tensor* tokens) {
  ggml_tensor* singly = ggml_reshape_3d(context, values, 1, values->ne[0], values->ne[1]);
  return ggml_reshape_2d(context, ggml_get_rows(context, singly, tokens), tokens->ne[0],
                         tokens->ne[1]);
}

// The parts are joined, because each transfer from a worker waits for a round trip.
ggml_tensor* summaries(ggml_context* context, ggml_tensor* logits, ggml_tensor* sketched_tokens) {
  ggml_tensor* tokens = ggml_top_k(context, logits, RowSummary::kHighest);
  ggml_tensor* highest = gather(context, logits, tokens);
  ggml_tensor* order = ggml_argsort(context, highest, GGML_SORT_ORDER_DESC);
  ggml_tensor* result = gather(context, ggml_cast(context, tokens, GGML_TYPE_F32), order);
  for (ggml_tensor* part :
       {gather(context, highest, order), gather(context, logits, sketched_tokens),
        ggml_sum_rows(context, logits)}) {
    result = ggml_concat(context, result, part, 0);
  }
  return result;
}

ggml_tensor* best_probabilities(ggml_context* context, ggml_tensor* logits) {
  return gather(context, ggml_soft_max(context, logits),
                ggml_reshape_2d(context, ggml_argmax(context, logits), 1, logits->ne[1]));
}

} // namespace

bool RowSummary::unpack(int vocabulary, ReducedRow& row) const {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  bool makes_sense = sum < kInfinity;
  row.highest.clear();
  row.floor = kInfinity;
  for (int index = 0; index < kHighest; ++index) {
    makes_sense =
        makes_sense && tokens[index] >= 0 && tokens[index] < static_cast<float>(vocabulary);
    row.floor = std::min(row.floor, logits[index]);
    if (makes_sense && std::isfinite(logits[index])) {
      row.highest.push_back({.token = static_cast<Token>(tokens[index]), .score = logits[index]});
    }
  }
  if (!std::ranges::is_sorted(row.highest, kRanksBefore)) { // The device leaves ties in any order.
    std::ranges::sort(row.highest, kRanksBefore);
  }
  row.sketched = sketched;
  return makes_sense && !row.highest.empty();
}

bool RowGraph::run(const HeldLogits& logits, std::span<std::byte> results) {
  const bool is_built = graph_ != nullptr && logits.rows() == source_.rows() &&
                        logits.tensor.data == source_.tensor.data &&
                        logits.tensor.buffer == source_.tensor.buffer;
  if (!is_built && !build(logits)) {
    graph_ = nullptr;
    return false;
  }
  if (ggml_backend_graph_compute(logits.backend, graph_) != GGML_STATUS_SUCCESS) {
    return false;
  }
  ggml_backend_tensor_get(ggml_graph_node(graph_, -1), results.data(), 0, results.size());
  return true;
}

bool RowGraph::build(const HeldLogits& logits) {
  graph_ = nullptr;
  source_ = logits;
  if (!context_) {
    const std::size_t bytes =
        kMostTensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(kMostTensors, false);
    context_.reset(ggml_init({.mem_size = bytes, .mem_buffer = nullptr, .no_alloc = true}));
    allocator_.reset(ggml_gallocr_new(ggml_backend_get_default_buffer_type(logits.backend)));
  }
  ggml_context* context = context_.get();
  ggml_reset(context);

  ggml_tensor* sketched = ggml_new_tensor_2d(context, GGML_TYPE_I32, kSketchSize, logits.rows());
  ggml_set_input(sketched);
  ggml_set_output(sketched); // Otherwise a later node might take its memory.
  ggml_tensor* result = kind_ == Kind::Summaries ? summaries(context, &source_.tensor, sketched)
                                                 : best_probabilities(context, &source_.tensor);
  ggml_set_output(result);
  ggml_cgraph* graph = ggml_new_graph_custom(context, kMostTensors, false);
  ggml_build_forward_expand(graph, result);
  const auto is_supported = [&](const ggml_tensor* node) {
    return ggml_backend_supports_op(logits.backend, node);
  };
  if (!std::all_of(ggml_graph_nodes(graph), ggml_graph_nodes(graph) + ggml_graph_n_nodes(graph),
                   is_supported) ||
      !ggml_gallocr_alloc_graph(allocator_.get(), graph)) {
    return false;
  }
  if (kind_ == Kind::Summaries) {
    std::vector<Token> tokens(ggml_nelements(sketched));
    for (int index = 0; index < length_of(tokens); ++index) {
      tokens[index] = sketched_token(index % kSketchSize, logits.vocabulary());
    }
    ggml_backend_tensor_set(sketched, tokens.data(), 0, ggml_nbytes(sketched));
  }
  graph_ = graph;
  return true;
}

} // namespace ssd::llama
