#include "kernels/graph_hook.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <new>
#include <set>
#include <stdexcept>

namespace ssd::kernels {

GraphHook::GraphHook(const KernelSet& kernels, Memory memory)
    : kernels_(kernels),
      recurrent_(memory == Memory::Planned ? std::make_unique<RecurrentLayers>(kernels) : nullptr),
      owns_caches_(memory != Memory::Theirs) {
  // The layout of a custom node's parameters is private, so ggml makes one for us to copy.
  const ggml_context_ptr context(
      ggml_init({.mem_size = ggml_tensor_overhead(), .mem_buffer = nullptr, .no_alloc = true}));
  if (!context) {
    throw std::bad_alloc();
  }
  program_op_ = std::to_array(ggml_custom_4d(context.get(), GGML_TYPE_F32, 1, 1, 1, 1, nullptr, 0,
                                             run_program, GGML_N_TASKS_MAX, this)
                                  ->op_params);
}

bool GraphHook::on_node(ggml_tensor* node, bool /*ask*/, void* hook) {
  auto& self = *static_cast<GraphHook*>(hook);
  if (!needs_computing(*node)) {
    return false;
  }
  // A graph that llama.cpp reuses comes by again with our programs already in it.
  const bool is_ours = std::ranges::equal(self.program_op_, node->op_params);
  if (is_ours || !runs_on_host(*node)) {
    self.open_program_ = nullptr;
  } else if (self.is_active()) {
    self.take_over(*node);
  } else if (self.recurrent_ && touches_state(*node)) {
    self.recurrent_->survey(*node);
  } else {
    self.survey_.add(self.kernels_, *node);
  }
  return false; // asking to see a result would cut the graph there
}

bool GraphHook::activate(int threads, const GraphHook* other) {
  owns_caches_ = owns_caches_ && survey_.covers_caches();
  if (other != nullptr) {
    caches_ = other->caches_;
    const auto is_shared = [&](const auto& cache) {
      return other->survey_.caches.contains(cache.first);
    };
    if (std::ranges::any_of(survey_.caches, is_shared)) { // The two must then agree on its layout.
      if (other->owns_caches_ && !owns_caches_) {
        return false;
      }
      owns_caches_ = other->owns_caches_;
    }
  }
  if (recurrent_ && !(owns_caches_ && recurrent_->are_covered())) {
    return false;
  }
  for (const auto& [tensor, view] : survey_.caches) {
    if (owns_caches_ && !caches_.contains(tensor)) {
      caches_[tensor] = std::make_shared<Cache>(view);
    }
  }
  for (const ggml_tensor* tensor : survey_.adapter_weights) {
    adapter_.try_emplace(tensor, *tensor);
  }
  weights_ = std::make_unique<PackedWeights>(kernels_, survey_.weights, threads,
                                             other != nullptr ? other->weights_.get() : nullptr);
  return passes_check();
}

// Every matrix is tried, and the first of each type in every width of tile.
bool GraphHook::passes_check() const {
  std::set<ggml_type> tried;
  const auto multiplies = [&](const ggml_tensor* tensor) {
    const PackedMatrix& matrix = *weights_->find(tensor);
    const int columns = tried.insert(tensor->type).second ? matrix.kernels().widest_tile : 1;
    const bool right = multiplies_rightly(matrix, *tensor, columns);
    release_if_mapped(*tensor);
    return right;
  };
  const auto attends = [&](const AttentionShape& shape) {
    return attends_rightly(kernels_, shape);
  };
  return std::ranges::all_of(survey_.weights, multiplies) &&
         (!owns_caches_ || std::ranges::all_of(survey_.attention_shapes, attends));
}

void GraphHook::allow_shortlists(int vocabulary, int longest) {
  for (const ggml_tensor* weights : survey_.weights) { // The last of that height is the output.
    if (ggml_is_matrix(weights) && weights->ne[1] == vocabulary) {
      output_layer_ = std::make_unique<OutputLayer>(*weights, *weights_->find(weights), longest);
    }
  }
}

void GraphHook::set_shortlist(std::span<const std::int32_t> tokens) {
  if (output_layer_) {
    output_layer_->set_shortlist(tokens);
  }
}

void GraphHook::release_mapped_weights() const {
  for (const ggml_tensor* tensor : survey_.weights) {
    release_if_mapped(*tensor);
  }
}

void GraphHook::begin_pass(Team& team, const std::function<bool()>& stop) {
  team_ = &team;
  stop_ = &stop;
  open_program_ = nullptr;
  // The system maps far more than the row that was read, so these would soon be wholly resident.
  for (const ggml_tensor* table : survey_.large_tables) {
    release_if_mapped(*table);
  }
  workspace_.attention.begin_pass(window_);
  workspace_.backends.reserve(team.size(), kernels_);
  if (recurrent_) {
    recurrent_->begin_pass(team.size());
  }
}

void GraphHook::take_over(ggml_tensor& node) {
  if (open_program_ != nullptr) {
    if (add_to(*open_program_, node)) {
      node.flags &= ~GGML_TENSOR_FLAG_COMPUTE;
    } else {
      open_program_ = nullptr;
    }
  } else if (node.op == GGML_OP_ROPE) {
    return; // Its positions may be replaced in each pass, so it must stay recognisable.
  } else if (auto program = std::make_unique<Program>(workspace_); add_to(*program, node)) {
    open_program_ = (programs_[&node] = std::move(program)).get();
    node.op = GGML_OP_CUSTOM;
    std::ranges::copy(program_op_, node.op_params);
  }
}

bool GraphHook::add_to(Program& program, const ggml_tensor& node) {
  // It shares the CPU's memory and is given all that it supports, but would abort on a program.
  if (accelerator_ != nullptr && ggml_backend_dev_supports_op(accelerator_, &node)) {
    leaves_heavy_nodes_ = true;
    return false;
  }
  if (output_layer_ && is_plain_product(node) && output_layer_->is_made_of(node.src[0])) {
    program.add_product(node, output_layer_->matrix());
    program.add(node,
                output_layer_->scatter(static_cast<float*>(node.data), columns_of(node).count));
    return true;
  }
  if (const PackedMatrix* matrix = is_plain_product(node) ? weights_->find(node.src[0]) : nullptr) {
    program.add_product(node, *matrix);
    return true;
  }
  if (is_plain_product(node) && adapter_.contains(node.src[0])) {
    program.add(node,
                std::make_unique<AdapterProduct>(adapter_.at(node.src[0]), columns_of(node),
                                                 routing_of(node), static_cast<float*>(node.data)));
    return true;
  }
  if (recurrent_ && touches_state(node)) {
    program.add(node, recurrent_->stage_for(node));
    return true;
  }
  if (owns_caches_ && touches_cache(node)) {
    program.add(node, cache_stage(node));
    return true;
  }
  if (is_light(node)) {
    return program.add_light(node);
  }
  leaves_heavy_nodes_ = true;
  return false;
}

std::unique_ptr<Stage> GraphHook::cache_stage(const ggml_tensor& node) {
  const PassPlan* plan = recurrent_ ? &recurrent_->plan : nullptr;
  if (is_plain_cache_write(node)) {
    const ggml_tensor& rows = *node.src[0];
    const auto* theirs = static_cast<const std::int64_t*>(node.src[1]->data);
    const std::span cells(plan != nullptr ? plan->cells.data() : theirs, node.src[1]->ne[0]);
    return std::make_unique<CacheWrite>(kernels_, *caches_.at(node.view_src), cells,
                                        (plan != nullptr ? plan->positions : positions).data(),
                                        static_cast<const float*>(rows.data),
                                        rows.nb[1] / sizeof(float));
  }
  if (is_plain_attention(node)) {
    AttentionInputs inputs = attention_inputs(node, *caches_.at(node.src[kKeys]->view_src),
                                              *caches_.at(node.src[kValues]->view_src));
    inputs.planned_mask = plan != nullptr ? &plan->mask : nullptr;
    return std::make_unique<Attention>(kernels_, inputs, workspace_.attention);
  }
  throw std::runtime_error("this model's attention needs the stock kernels");
}

void GraphHook::run_program(ggml_tensor* node, int thread, int threads, void* hook) {
  auto& self = *static_cast<GraphHook*>(hook);
  if (thread == 0) {
    self.open_program_ = nullptr; // what comes after it is computed separately
  }
  self.team_->run(self.programs_.at(node)->stages(), *self.stop_, thread, threads);
}

} // namespace ssd::kernels
