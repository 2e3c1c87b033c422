#include "llama/dry_run.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <string_view>

#include "kernels/graph_nodes.h"
#include "kernels/recurrent_layers.h"
#include "llama/internals.h"
#include "llama/load.h"

namespace ssd::llama {
namespace {

// Even a dry run allocates llama.cpp's record of each cell, so a larger context is extrapolated.
constexpr double kMostCells = 1 << 20;

std::set<const ggml_tensor*> cache_tensors(llama_context& context) {
  std::set<const ggml_tensor*> found;
  for (const ggml_tensor* node : graph_of(context, 1)) {
    for (const ggml_tensor* source : node->src) {
      if (kernels::lies_in_cache(source)) {
        found.insert(kernels::base_of(source));
      }
    }
  }
  return found;
}

// The name of a cache's tensor ends in "_l" and its layer.
std::size_t layer_of(const ggml_tensor& cache) {
  const std::string_view name = cache.name;
  std::size_t layer = 0;
  std::from_chars(name.data() + (name.rfind('l') + 1), name.data() + name.size(), layer);
  return layer;
}

} // namespace

DryRun::DryRun(const Header& header, ContextSettings context, const kernels::KernelSet* kernels,
               bool offloaded, const DryRun* target) {
  auto shapes = std::make_shared<Weights>(header, offloaded, target != nullptr);
  const double cells = 0.0 + context.prefix_cache + context.tokens_for(*shapes);
  const double scale = std::max(1.0, cells / kMostCells);
  if (scale > 1) {
    context.tokens = static_cast<int>((cells - context.prefix_cache) / scale);
    context.prefix_cache = static_cast<int>(context.prefix_cache / scale);
  }
  const auto scaled = [&](std::size_t bytes) {
    return static_cast<std::size_t>(static_cast<double>(bytes) * scale);
  };
  model_ = make_model(std::move(shapes), context, kernels, true,
                      target != nullptr ? target->model_.get() : nullptr);
  llama_context& handle = model_->context()->handle();
  const llama_model* weights = model_->weights().handle();
  const BufferSizes sizes = buffer_sizes(handle);
  scratch_ =
      scaled(sizes.compute) + sizeof(float) * (1 + kMaxLookahead) * model_->limits().vocabulary;

  caches_.resize(std::max(1, llama_model_n_layer(weights) + llama_model_n_layer_nextn(weights)));
  const std::set<const ggml_tensor*> tensors = cache_tensors(handle);
  std::size_t state_bytes = 0;
  for (const ggml_tensor* cache : tensors) {
    state_bytes += kernels::is_state(cache) ? ggml_nbytes(cache) : 0;
  }
  const int copies = model_->copies_of_state(state_bytes);
  // A head that has no cache of its own still shows its target's in its graph.
  std::size_t rest = sizes.cache;
  for (const ggml_tensor* cache : tensors) {
    const std::size_t bytes = std::min(rest, ggml_nbytes(cache));
    rest -= bytes;
    caches_[std::min(layer_of(*cache), caches_.size() - 1)] +=
        kernels::is_state(cache) ? bytes * copies : scaled(bytes);
  }
  caches_.back() += scaled(rest);
}

} // namespace ssd::llama
