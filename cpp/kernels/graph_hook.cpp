#include "kernels/graph_hook.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <bit>
#include <new>

namespace ssd::kernels {
namespace {

// GGML_OP_FLASH_ATTN_EXT's sources and parameters.
enum Source : std::uint8_t { kQueries, kKeys, kValues, kMask, kSinks, kCellLists };
enum Parameter : std::uint8_t { kScale, kAlibiBias, kSoftCap };

float parameter(const ggml_tensor& node, Parameter index) {
  return std::bit_cast<float>(node.op_params[index]);
}

// An input's data is in place before the graph runs.
bool is_input(const ggml_tensor* tensor, ggml_type type) {
  return tensor != nullptr && tensor->op == GGML_OP_NONE && tensor->type == type &&
         tensor->data != nullptr && ggml_is_contiguous(tensor);
}

bool is_half_cache(const ggml_tensor& cache) {
  return cache.type == GGML_TYPE_F16 && cache.nb[0] == sizeof(ggml_fp16_t) &&
         cache.ne[0] % kLanes == 0 && cache.ne[3] == 1;
}

CacheView view_of(const ggml_tensor& cache) {
  return {.data = static_cast<const std::byte*>(cache.data),
          .cell_stride = cache.nb[1],
          .head_stride = cache.nb[2],
          .size = static_cast<int>(cache.ne[0])};
}

// llama.cpp computes these one row at a time, in the same way whatever else is in the batch.
bool treats_rows_alike(ggml_op op) {
  constexpr std::array kOps{GGML_OP_NONE,      GGML_OP_VIEW,     GGML_OP_RESHAPE, GGML_OP_PERMUTE,
                            GGML_OP_TRANSPOSE, GGML_OP_CONT,     GGML_OP_CPY,     GGML_OP_GET_ROWS,
                            GGML_OP_SET_ROWS,  GGML_OP_ADD,      GGML_OP_MUL,     GGML_OP_SCALE,
                            GGML_OP_NORM,      GGML_OP_RMS_NORM, GGML_OP_ROPE,    GGML_OP_GLU,
                            GGML_OP_UNARY};
  return std::ranges::find(kOps, op) != kOps.end();
}

bool runs(const ggml_tensor& node, std::span<const std::int32_t> op) {
  return node.op == GGML_OP_CUSTOM && std::ranges::equal(op, node.op_params);
}

void make_custom(ggml_tensor& node, std::span<const std::int32_t> op) {
  node.op = GGML_OP_CUSTOM;
  std::ranges::copy(op, node.op_params);
}

} // namespace

GraphHook::GraphHook(const KernelSet& kernels)
    : kernels_(kernels), product_op_(custom_op(run_product)),
      attention_op_(custom_op(run_attention)) {}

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
  if ((node->flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && !ggml_is_empty(node)) {
    static_cast<GraphHook*>(hook)->visit(*node);
  }
  return false; // asking to see a result would cut the graph there
}

void GraphHook::activate(int threads) { weights_.emplace(kernels_, weights_seen_, threads); }

void GraphHook::begin_pass(int threads) {
  threads_ = threads;
  for (Plan& plan : plans_) {
    plan.mask = nullptr;
  }
}

// A graph that llama.cpp reuses comes by again with our nodes already in it.
void GraphHook::visit(ggml_tensor& node) {
  if (!weights_) {
    if (node.op == GGML_OP_MUL_MAT && is_packable(*node.src[0])) {
      weights_seen_.push_back(node.src[0]);
    }
  } else if (node.op == GGML_OP_SET_ROWS) {
    note_cache_write(node);
  } else if (runs(node, attention_op_) || take_attention(node)) {
    prepare_attention(node);
  } else if (!runs(node, product_op_) && !take_product(node) && !treats_rows_alike(node.op)) {
    batch_invariant_ = false;
  }
}

bool GraphHook::take_product(ggml_tensor& node) {
  if (node.op != GGML_OP_MUL_MAT) {
    return false;
  }
  const PackedMatrix* matrix = weights_->find(node.src[0]);
  const ggml_tensor* columns = node.src[1];
  if (matrix == nullptr || columns->type != GGML_TYPE_F32 || !ggml_is_contiguous(columns) ||
      node.type != GGML_TYPE_F32 || !ggml_is_contiguous(&node)) {
    return false;
  }
  scratch_.reserve(matrix->scratch_bytes(static_cast<int>(ggml_nrows(columns))));
  make_custom(node, product_op_);
  return true;
}

void GraphHook::run_product(ggml_tensor* node, int /*thread*/, int threads, void* hook) {
  auto& self = *static_cast<GraphHook*>(hook);
  Worker worker(self.team_, threads);
  multiply(*self.weights_->find(node->src[0]), static_cast<const float*>(node->src[1]->data),
           static_cast<int>(ggml_nrows(node->src[1])), static_cast<float*>(node->data),
           self.scratch_.data(), worker);
}

void GraphHook::note_cache_write(const ggml_tensor& node) {
  const ggml_tensor* cells = node.src[1];
  if (node.view_src == nullptr || node.view_src->op != GGML_OP_NONE ||
      !is_input(cells, GGML_TYPE_I64)) {
    return;
  }
  std::vector<std::uint64_t>& written_at = written_at_[node.view_src];
  written_at.resize(node.ne[1]);
  for (const std::int64_t cell :
       std::span(static_cast<const std::int64_t*>(cells->data), cells->ne[0])) {
    written_at.at(cell) = ++writes_;
  }
}

bool GraphHook::take_attention(ggml_tensor& node) {
  if (node.op != GGML_OP_FLASH_ATTN_EXT) {
    return false;
  }
  const ggml_tensor& queries = *node.src[kQueries];
  const ggml_tensor& keys = *node.src[kKeys];
  const ggml_tensor& values = *node.src[kValues];
  const ggml_tensor* mask = node.src[kMask];
  const ggml_tensor* lists = node.src[kCellLists];
  const bool plain = node.src[kSinks] == nullptr && parameter(node, kAlibiBias) == 0 &&
                     parameter(node, kSoftCap) == 0;
  const bool known_cache = is_half_cache(keys) && is_half_cache(values) &&
                           keys.ne[2] == values.ne[2] && written_at_.contains(keys.view_src);
  const bool known_mask = is_input(mask, GGML_TYPE_F16) && mask->ne[1] == queries.ne[1] &&
                          mask->ne[2] == 1 && mask->ne[3] == queries.ne[3] &&
                          (lists == nullptr || is_input(lists, GGML_TYPE_I32));
  const bool known_queries = queries.type == GGML_TYPE_F32 && queries.nb[0] == sizeof(float) &&
                             queries.nb[3] == queries.nb[1] * queries.ne[1];
  if (!plain || !known_cache || !known_mask || !known_queries) {
    return false;
  }
  attention_scales_[&node] = parameter(node, kScale);
  make_custom(node, attention_op_);
  return true;
}

void GraphHook::prepare_attention(const ggml_tensor& node) {
  const ggml_tensor* mask = node.src[kMask];
  if (find_plan(mask) == nullptr) {
    const auto unused = std::ranges::find(plans_, nullptr, &Plan::mask);
    Plan& plan = unused != plans_.end() ? *unused : plans_.emplace_back();
    const ggml_tensor* lists = node.src[kCellLists];
    plan.mask = mask;
    plan.plan.update(
        {.entries = static_cast<const std::uint16_t*>(mask->data),
         .cells = lists != nullptr ? static_cast<const std::int32_t*>(lists->data) : nullptr,
         .columns = static_cast<int>(mask->ne[0]),
         .tokens = static_cast<int>(ggml_nrows(mask)),
         .slices = static_cast<int>(mask->ne[3])},
        written_at_.at(node.src[kKeys]->view_src));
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
          .keys = view_of(*node.src[kKeys]),
          .values = view_of(*node.src[kValues]),
          .kv_heads = static_cast<int>(node.src[kKeys]->ne[2]),
          .scale = attention_scales_.at(&node),
          .plan = &find_plan(node.src[kMask])->plan,
          .out = static_cast<float*>(node.data)};
}

void GraphHook::run_attention(ggml_tensor* node, int thread, int threads, void* hook) {
  auto& self = *static_cast<GraphHook*>(hook);
  const Attention attention = self.describe_attention(*node);
  Worker worker(self.team_, threads);
  attend(self.kernels_, attention, self.scratch_.data() + attention.scratch_bytes() * thread,
         worker);
}

} // namespace ssd::kernels
