#include "kernels/graph_hook.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <new>
#include <stdexcept>

#include "kernels/graph_nodes.h"

namespace ssd::kernels {
namespace {

bool runs(const ggml_tensor& node, std::span<const std::int32_t> op) {
  return std::ranges::equal(op, node.op_params);
}

void make_custom(ggml_tensor& node, std::span<const std::int32_t> op) {
  node.op = GGML_OP_CUSTOM;
  std::ranges::copy(op, node.op_params);
}

std::span<const std::int64_t> cells_written_by(const ggml_tensor& node) {
  return {static_cast<const std::int64_t*>(node.src[1]->data),
          static_cast<std::size_t>(node.src[1]->ne[0])};
}

} // namespace

GraphHook::GraphHook(const KernelSet& kernels, bool may_own_caches)
    : kernels_(kernels), product_op_(custom_op(run_product)),
      cache_write_op_(custom_op(run_cache_write)), attention_op_(custom_op(run_attention)),
      owns_caches_(may_own_caches), batch_invariant_(may_own_caches) {}

// The layout of a custom node's parameters is private, so ggml makes one for us to copy.
GraphHook::OpParams GraphHook::custom_op(ggml_custom_op_t function) {
  const ggml_context_ptr context(
      ggml_init({.mem_size = ggml_tensor_overhead(), .mem_buffer = nullptr, .no_alloc = true}));
  if (!context) {
    throw std::bad_alloc();
  }
  return std::to_array(ggml_custom_4d(context.get(), GGML_TYPE_F32, 1, 1, 1, 1, nullptr, 0,
                                      function, GGML_N_TASKS_MAX, this)
                           ->op_params);
}

bool GraphHook::on_node(ggml_tensor* node, bool /*ask*/, void* hook) {
  auto& self = *static_cast<GraphHook*>(hook);
  if ((node->flags & GGML_TENSOR_FLAG_COMPUTE) == 0 || ggml_is_empty(node) ||
      !runs_on_host(*node)) {
    return false;
  }
  if (!self.weights_) {
    self.survey(*node);
    return false;
  }
  // A graph that llama.cpp reuses comes by again with our nodes already in it.
  if (node->op != GGML_OP_CUSTOM) {
    self.take_over(*node);
  }
  if (node->op == GGML_OP_CUSTOM) {
    self.prepare(*node);
  }
  return false; // asking to see a result would cut the graph there
}

void GraphHook::survey(const ggml_tensor& node) {
  if (is_plain_product(node) && is_packable(*node.src[0])) {
    weights_seen_.push_back(node.src[0]);
  } else if (is_plain_cache_write(node)) {
    caches_.try_emplace(node.view_src);
  } else if (is_plain_attention(node)) {
    for (const ggml_tensor* view : {node.src[kKeys], node.src[kValues]}) {
      caches_[view->view_src].view = {.data = static_cast<std::uint16_t*>(view->data),
                                      .heads = static_cast<int>(view->ne[2]),
                                      .cells = static_cast<int>(view->view_src->ne[1]),
                                      .size = static_cast<int>(view->ne[0])};
    }
  } else if (touches_cache(node)) {
    owns_caches_ = false;
  }
}

void GraphHook::activate(int threads) {
  owns_caches_ = owns_caches_ && std::ranges::all_of(caches_, [](const auto& entry) {
                   return entry.second.view.data != nullptr;
                 });
  if (owns_caches_) {
    for (auto& [tensor, cache] : caches_) {
      cache.written_at.resize(cache.view.cells);
      // llama.cpp has touched every cell; now only those in use will take memory.
      release_pages({static_cast<const std::byte*>(tensor->data), ggml_nbytes(tensor)});
    }
  }
  weights_ = std::make_unique<PackedWeights>(kernels_, weights_seen_, threads);
}

void GraphHook::begin_pass(int threads) {
  threads_ = threads;
  for (Plan& plan : plans_) {
    plan.mask = nullptr;
  }
}

void GraphHook::take_over(ggml_tensor& node) {
  if (is_plain_product(node) && weights_->find(node.src[0]) != nullptr) {
    scratch_.reserve(
        weights_->find(node.src[0])->scratch_bytes(static_cast<int>(ggml_nrows(node.src[1]))));
    make_custom(node, product_op_);
  } else if (!owns_caches_ || !touches_cache(node)) {
    batch_invariant_ = batch_invariant_ && treats_rows_alike(node);
  } else if (is_plain_cache_write(node)) {
    make_custom(node, cache_write_op_);
  } else if (is_plain_attention(node)) {
    attention_scales_[&node] = attention_scale(node);
    make_custom(node, attention_op_);
  } else {
    throw std::runtime_error("this model's attention needs the stock kernels");
  }
}

void GraphHook::prepare(const ggml_tensor& node) {
  if (runs(node, attention_op_)) {
    prepare_attention(node);
  } else if (runs(node, cache_write_op_)) {
    std::vector<std::uint64_t>& written_at = caches_.at(node.view_src).written_at;
    for (const std::int64_t cell : cells_written_by(node)) {
      written_at.at(cell) = ++writes_;
    }
  } else if (!runs(node, product_op_)) {
    batch_invariant_ = false;
  }
}

void GraphHook::prepare_attention(const ggml_tensor& node) {
  if (find_plan(node.src[kMask]) == nullptr) {
    const auto unused = std::ranges::find(plans_, nullptr, &Plan::mask);
    Plan& plan = unused != plans_.end() ? *unused : plans_.emplace_back();
    plan.mask = node.src[kMask];
    plan.plan.update(cell_mask(node), caches_.at(node.src[kKeys]->view_src).written_at, window_);
  }
  scratch_.reserve(describe_attention(node).scratch_bytes() * threads_);
}

const GraphHook::Plan* GraphHook::find_plan(const ggml_tensor* mask) const {
  const auto found = std::ranges::find(plans_, mask, &Plan::mask);
  return found == plans_.end() ? nullptr : &*found;
}

Attention GraphHook::describe_attention(const ggml_tensor& node) const {
  const ggml_tensor& queries = *node.src[kQueries];
  return {.queries = static_cast<const float*>(queries.data),
          .query_token_stride = queries.nb[1] / sizeof(float),
          .query_head_stride = queries.nb[2] / sizeof(float),
          .heads = static_cast<int>(queries.ne[2]),
          .keys = caches_.at(node.src[kKeys]->view_src).view,
          .values = caches_.at(node.src[kValues]->view_src).view,
          .scale = attention_scales_.at(&node),
          .plan = &find_plan(node.src[kMask])->plan,
          .out = static_cast<float*>(node.data)};
}

void GraphHook::run_product(ggml_tensor* node, int /*thread*/, int threads, void* hook) {
  auto& self = *static_cast<GraphHook*>(hook);
  Worker worker(self.team_, threads);
  multiply(*self.weights_->find(node->src[0]), static_cast<const float*>(node->src[1]->data),
           static_cast<int>(ggml_nrows(node->src[1])), static_cast<float*>(node->data),
           self.scratch_.data(), worker);
}

void GraphHook::run_cache_write(ggml_tensor* node, int /*thread*/, int threads, void* hook) {
  auto& self = *static_cast<GraphHook*>(hook);
  Worker worker(self.team_, threads);
  store_cells(self.kernels_, self.caches_.at(node->view_src).view, cells_written_by(*node),
              static_cast<const float*>(node->src[0]->data), node->src[0]->nb[1] / sizeof(float),
              worker);
}

void GraphHook::run_attention(ggml_tensor* node, int thread, int threads, void* hook) {
  auto& self = *static_cast<GraphHook*>(hook);
  const Attention attention = self.describe_attention(*node);
  Worker worker(self.team_, threads);
  attend(self.kernels_, attention, self.scratch_.data() + attention.scratch_bytes() * thread,
         worker);
}

} // namespace ssd::kernels
