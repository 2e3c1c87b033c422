#include "llama/context.h"

#include <stdexcept>
#include <type_traits>

#include "llama/aborts.h"
#include "llama/cpu_buffers.h"
#include "llama/log.h"
#include "llama/probe.h"

namespace ssd::llama {
namespace {

constexpr int kAborted = 2;

// The adapter lives as long as the weights.
void apply_adapter(const std::string& path, const Weights& weights, llama_context& context) {
  const LogCapture log;
  llama_adapter_lora* adapter = llama_adapter_lora_init(weights.handle(), path.c_str());
  float scale = 1;
  if (adapter == nullptr || llama_set_adapters_lora(&context, &adapter, 1, &scale) != 0) {
    throw std::runtime_error("its adapter was refused: " + log.first_error());
  }
}

void set_rope(const std::map<std::string, double>& rope, llama_context_params& params) {
  const auto set = [&]<class Field>(const char* name, Field& field) {
    if (const auto found = rope.find(name); found != rope.end()) {
      using Number = std::conditional_t<std::is_enum_v<Field>, int, Field>;
      field = static_cast<Field>(static_cast<Number>(found->second));
    }
  };
  set("rope_scaling_type", params.rope_scaling_type);
  set("rope_freq_base", params.rope_freq_base);
  set("rope_freq_scale", params.rope_freq_scale);
  set("yarn_ext_factor", params.yarn_ext_factor);
  set("yarn_attn_factor", params.yarn_attn_factor);
  set("yarn_beta_fast", params.yarn_beta_fast);
  set("yarn_beta_slow", params.yarn_beta_slow);
  set("yarn_orig_ctx", params.yarn_orig_ctx);
}

} // namespace

Context::Context(const ContextParts& parts, llama_context_params params,
                 std::shared_ptr<Context> parent)
    : parent_(std::move(parent)), weights_(parts.weights),
      pools_(parts.settings.cores, parts.settings.is_draft), rotations_(*weights_->handle()),
      is_draft_(parts.settings.is_draft), has_q8_cache_(parts.settings.q8_cache),
      threads_{.count = parts.settings.threads} {
  if (parts.kernels != nullptr) {
    // llama.cpp may copy a cache to a device or into a checkpoint, and then needs its own layout.
    // An encoder's passes may be longer than ours allows.
    const bool is_copied = weights_->is_offloaded() || parts.settings.is_encoder ||
                           (!parent_ && weights_->has_recurrent_layers());
    using Memory = kernels::GraphHook::Memory;
    const Memory unplanned = is_copied ? Memory::Theirs : Memory::Ours;
    hook_ = std::make_unique<kernels::GraphHook>(*parts.kernels,
                                                 parts.plans_passes ? Memory::Planned : unplanned);
    if (weights_->have_values() && !weights_->is_offloaded() && !parent_) {
      release_mapped_weights(*weights_->handle());
    }
  }
  if (hook_ || (parts.settings.reads_pictures && rotates_in_sections(*weights_->handle()))) {
    params.cb_eval = on_node;
    params.cb_eval_user_data = this;
  }
  set_rope(parts.settings.rope, params);
  params.type_k = params.type_v = parts.settings.q8_cache ? GGML_TYPE_Q8_0 : GGML_TYPE_F16;
  params.ctx_other = parent_ ? &parent_->handle() : nullptr;
  params.n_threads = params.n_threads_batch = threads_.count;
  params.op_offload = weights_->is_offloaded(); // The device then does all of a long prefill.
  params.moe_cache_size = parts.settings.expert_cache;
  params.abort_callback_data = this;
  params.abort_callback = [](void* context) {
    const Interrupt* interrupt = static_cast<Context*>(context)->interrupt_;
    return interrupt != nullptr && (*interrupt)();
  };

  const LogCapture log;
  const AssertionsThrow assertions;
  const SparseBuffers sparse;
  context_.reset(llama_init_from_model(weights_->handle(), params));
  weights_->check_workers();
  if (!context_) {
    throw std::runtime_error("no context of " + std::to_string(parts.settings.tokens) +
                             " tokens could be made: " + log.first_error());
  }
  if (!parts.settings.lora.empty()) {
    apply_adapter(parts.settings.lora, *weights_, *context_);
  }
  if (const auto least_bytes = parts.settings.reduces_from;
      least_bytes && weights_->is_offloaded()) {
    device_logits_ = std::make_unique<DeviceLogits>(*context_, *weights_, is_draft_, *least_bytes);
  }
}

bool Context::on_node(ggml_tensor* node, bool ask, void* context) {
  auto& self = *static_cast<Context*>(context);
  self.rotations_.see(*node);
  return self.hook_ && kernels::GraphHook::on_node(node, ask, self.hook_.get());
}

bool Context::activate_kernels() {
  const bool passed = hook_->activate(threads_.count, parent_ ? parent_->hook_.get() : nullptr);
  if (passed && is_draft_) {
    hook_->allow_shortlists(weights_->vocabulary().size(), kLongestShortlist);
  }
  return passed;
}

const kernels::Caches& Context::own_caches() const {
  static const kernels::Caches none;
  return hook_ ? hook_->caches() : none;
}

void Context::release_lent_weights() const {
  if (has_active_kernels() && weights_->is_offloaded()) {
    hook_->release_mapped_weights();
  }
}

void Context::set_window(int tokens) {
  if (hook_) {
    hook_->set_window(tokens);
  }
}

void Context::set_shortlist(Tokens tokens) {
  if (hook_) {
    hook_->set_shortlist(tokens);
  }
}

bool Context::run(std::span<const Input> inputs, const Process& process,
                  const Interrupt& interrupt) {
  for (std::size_t index = 0; lays_out_its_cache() && index < inputs.size(); ++index) {
    hook_->positions.at(index) = inputs[index].position;
  }
  weights_->check_workers();
  const LogCapture log;
  const Process on_best_kernels = [&] {
    if (has_active_kernels()) {
      return run_on_our_kernels(process, interrupt);
    }
    pools_.prepare(threads_, threads_.count, *context_);
    return run_until(process, interrupt);
  };
  const int status =
      device_logits_ ? device_logits_->run(inputs, on_best_kernels) : on_best_kernels();
  weights_->check_workers();
  if (status != 0 && status != kAborted) {
    throw std::runtime_error("llama.cpp failed with status " + std::to_string(status) + ": " +
                             log.first_error());
  }
  // Metal reports a failed pass only in the log, and leaves the logits of the pass before.
  if (status == 0 && log.first_error().find("command buffer") != std::string::npos) {
    throw std::runtime_error("the GPU failed, perhaps for lack of memory: " + log.first_error());
  }
  return status == 0;
}

Logits Context::logits(int index) const {
  const int vocabulary = weights_->vocabulary().size();
  if (const ReducedRow* row = device_logits_ ? device_logits_->reduced(index) : nullptr) {
    return {*row, vocabulary};
  }
  const float* row = llama_get_logits_ith(context_.get(), index);
  if (row == nullptr) {
    throw std::runtime_error("the model gave no logits");
  }
  return std::span(row, vocabulary);
}

int Context::run_until(const Process& process, const Interrupt& interrupt) {
  interrupt_ = &interrupt;
  const int status = process();
  interrupt_ = nullptr;
  return status;
}

// llama.cpp's threads meet at a barrier after every node, so it gets only one thread unless the
// graph has heavy nodes that are not ours.
int Context::run_on_our_kernels(const Process& process, const Interrupt& interrupt) {
  const int stock_threads = hook_->leaves_heavy_nodes() ? threads_.count : 1;
  kernels::Team& team = pools_.prepare(threads_, stock_threads, *context_);
  hook_->begin_pass(team, interrupt);
  int status = 0;
  try {
    if (stock_threads == 1) {
      team.wake_helpers();
    }
    status = run_until(process, [&] { return team.stopped() || interrupt(); });
  } catch (...) {
    team.finish();
    throw;
  }
  team.finish();
  return status;
}

void Context::end_helpers() {
  if (const std::unique_lock lock(pass_mutex_, std::try_to_lock); lock) {
    pools_.end_helpers();
  }
}

bool Context::free_unless_in_a_pass() {
  const std::unique_lock lock(pass_mutex_, std::try_to_lock);
  if (lock) {
    device_logits_.reset();
    context_.reset();
  }
  return lock.owns_lock();
}

} // namespace ssd::llama
