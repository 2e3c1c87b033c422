#include "llama/model.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <tuple>

#include "llama/aborts.h"
#include "llama/log.h"
#include "llama/mapping.h"

namespace ssd::llama {
namespace {

constexpr int kBatch = 512;
// On the CPU a longer pass reads a prompt no faster, and makes a cancellation wait longer.
constexpr int kCpuBatch = 128;
constexpr int kAborted = 2;

void check_workers(const ModelSettings& settings) {
  for (const Offload& offload : settings.offloads) {
    if (offload.device.worker) {
      offload.device.worker->check();
    }
  }
}

struct LoadWatcher {
  const ModelSettings& settings;
  const LoadProgress& progress;
  std::exception_ptr error; // which llama.cpp would swallow

  static bool go_on(float share, void* watcher) {
    auto& self = *static_cast<LoadWatcher*>(watcher);
    try {
      check_workers(self.settings);
      if (self.progress) {
        self.progress(share);
      }
    } catch (...) {
      self.error = std::current_exception();
    }
    return !self.error;
  }
};

llama_model_ptr load_weights(const ModelSettings& settings, bool for_our_kernels,
                             const LoadProgress& progress) {
  initialize();
  llama_model_params params = llama_model_default_params();
  std::vector<ggml_backend_dev_t> devices;
  std::vector<float> split;
  params.n_gpu_layers = 0;
  for (const auto& [device, layers] : settings.offloads) {
    devices.push_back(device.handle);
    split.push_back(static_cast<float>(layers));
    params.n_gpu_layers += layers;
  }
  devices.push_back(nullptr); // no list at all would mean every GPU
  split.resize(std::max(split.size(), llama_max_devices()));
  params.devices = devices.data();
  params.tensor_split = split.data();
  params.use_extra_bufts = !for_our_kernels;
  if (for_our_kernels) {
    params.load_mode = LLAMA_LOAD_MODE_MMAP;
    params.no_host = true;
  }
  LoadWatcher watcher{.settings = settings, .progress = progress, .error = nullptr};
  params.progress_callback_user_data = &watcher;
  params.progress_callback = LoadWatcher::go_on;

  const LogCapture log;
  const AssertionsThrow assertions;
  llama_model_ptr weights(llama_model_load_from_file(settings.path.c_str(), params));
  if (watcher.error) {
    std::rethrow_exception(watcher.error);
  }
  check_workers(settings);
  if (!weights) {
    throw std::runtime_error(log.first_error());
  }
  if (llama_model_has_encoder(weights.get()) || !llama_model_has_decoder(weights.get()) ||
      llama_model_is_diffusion(weights.get()) ||
      llama_vocab_type(llama_model_get_vocab(weights.get())) == LLAMA_VOCAB_TYPE_NONE) {
    throw std::runtime_error("it is not a model that continues text token by token");
  }
  return weights;
}

// Teams belong to the calling thread, so that their helpers end with a reply. Helpers keep the
// affinity that they were made with, and a team has either those or llama.cpp's threads.
kernels::Team& team_for(PassThreads threads, bool is_draft, int stock_threads) {
  thread_local std::map<std::tuple<PassThreads, bool, int>, kernels::Team> teams;
  return teams.try_emplace({threads, is_draft, stock_threads}, threads.count).first->second;
}

std::string setting(const llama_model& weights, const std::string& key) {
  std::array<char, 64> text{};
  llama_model_meta_val_str(&weights, key.c_str(), text.data(), text.size());
  return text.data();
}

double experts_used(const llama_model& weights) {
  const auto number = [&](const char* name) {
    const std::string text = setting(weights, setting(weights, "general.architecture") + name);
    return std::strtod(text.c_str(), nullptr);
  };
  const double share = number(".expert_used_count") / number(".expert_count");
  return share > 0 && share < 1 ? share : 1;
}

bool has_state(const llama_model& weights) {
  return llama_model_is_recurrent(&weights) || llama_model_is_hybrid(&weights);
}

BatchStyle style_for(const llama_model& weights, const ModelSettings& settings) {
  if (has_state(weights)) {
    return {
        .sequences = settings.is_draft ? 1 + kWidestStep : 1, .ids_per_sequence = 1, .pad_from = 0};
  }
  const int fewest_padded = settings.is_draft ? 1 : 2; // plain decoding has one shape anyway
  return {.sequences = kMaxSequences,
          .ids_per_sequence = llama_model_n_swa(&weights) > 0 ? 2 : 1,
          .pad_from = settings.steady_shapes ? fewest_padded : 0,
          .prefix_cache_sequences = settings.prefix_cache > 0 ? kPrefixCacheSequences : 0};
}

} // namespace

LlamaModel::LlamaModel(ModelSettings settings, const kernels::KernelSet* kernels,
                       const LoadProgress& progress)
    : settings_(std::move(settings)),
      weights_(load_weights(settings_, kernels != nullptr, progress)), vocabulary_(*weights_),
      style_(style_for(*weights_, settings_)), pinning_(settings_.cores, settings_.is_draft),
      threads_{.count = settings_.threads} {
  const bool is_recurrent = has_state(*weights_);
  if (kernels != nullptr) {
    hook_ =
        std::make_unique<kernels::GraphHook>(*kernels, settings_.offloads.empty() && !is_recurrent);
    if (settings_.offloads.empty()) {
      release_mapped_weights(*weights_);
    }
  }
  create_context();
  batch_ = std::make_unique<Batch>(*context_, style_);
  if (is_recurrent && !settings_.is_draft) {
    checkpoints_ = std::make_unique<Checkpoints>(*context_);
  }
}

void LlamaModel::create_context() {
  const int trained = llama_model_n_ctx_train(weights_.get());
  const int positions = trained > 0 ? std::min(settings_.context, trained) : settings_.context;
  // A target's tree is one proposal, and a draft's has a long path in every sequence.
  const int tree_cells = settings_.is_draft ? kMaxSequences * kMaxDepth : style_.sequences - 1;
  const int prefix_cache = style_.prefix_cache_sequences > 0 ? settings_.prefix_cache : 0;

  llama_context_params params = llama_context_default_params();
  params.n_ctx = std::max(kBatch, positions + tree_cells + prefix_cache +
                                      (style_.pad_from > 0 ? kLargestPadded : 0));
  params.n_batch = params.n_ubatch = kBatch;
  params.n_seq_max = style_.ids();
  params.n_rs_seq = style_.sequences == 1 ? kSnapshots : 0;
  params.n_outputs_max = std::max(1 + kMaxLookahead, style_.ids());
  params.n_threads = params.n_threads_batch = threads_.count;
  params.kv_unified = true; // so that sequences can share cells
  params.swa_full = true;
  params.op_offload = !settings_.offloads.empty(); // its device then reads all of a long prompt
  params.abort_callback_data = this;
  params.abort_callback = [](void* model) {
    const Interrupt* interrupt = static_cast<LlamaModel*>(model)->interrupt_;
    return interrupt != nullptr && (*interrupt)();
  };
  if (hook_) {
    params.cb_eval = kernels::GraphHook::on_node;
    params.cb_eval_user_data = hook_.get();
  }

  const LogCapture log;
  const AssertionsThrow assertions;
  context_.reset(llama_init_from_model(weights_.get(), params));
  check_workers(settings_);
  if (!context_) {
    throw std::runtime_error("no context of " + std::to_string(positions) +
                             " tokens could be made: " + log.first_error());
  }
  if (llama_get_memory(context_.get()) == nullptr || !llama_get_causal_attn(context_.get())) {
    throw std::runtime_error("it is an embedding model, which cannot write text");
  }
  const int snapshots = static_cast<int>(llama_n_rs_seq(context_.get()));
  limits_ = {.vocabulary = vocabulary_.size(),
             .context = positions,
             .batch = std::min(static_cast<int>(llama_n_ubatch(context_.get())),
                               settings_.offloads.empty() ? kCpuBatch : kBatch),
             .sequences = style_.sequences,
             .proposal = snapshots > 0 ? snapshots : kMaxLookahead,
             .parameters = static_cast<double>(llama_model_n_params(weights_.get())),
             .prefix_cache = prefix_cache,
             .experts_used = experts_used(*weights_),
             .recurrent = has_state(*weights_)};
}

void LlamaModel::set_window(int tokens) {
  if (hook_) {
    hook_->set_window(tokens);
  }
}

bool LlamaModel::evaluate(std::span<const Input> batch, const Interrupt& interrupt) {
  check_workers(settings_);
  pinning_.apply(threads_, *context_);
  if (checkpoints_) {
    checkpoints_->begin_pass(batch);
  }
  const LogCapture log;
  const int status = hook_ && hook_->is_active() ? process_on_our_kernels(batch, interrupt)
                                                 : process(batch, threads_.count, interrupt);
  check_workers(settings_);
  if (status != 0 && status != kAborted) {
    throw std::runtime_error("llama.cpp failed with status " + std::to_string(status) + ": " +
                             log.first_error());
  }
  if (checkpoints_ && status == 0) {
    checkpoints_->end_pass();
  }
  return status == 0;
}

int LlamaModel::process(std::span<const Input> batch, int threads, const Interrupt& interrupt) {
  llama_set_n_threads(context_.get(), threads, threads);
  interrupt_ = &interrupt;
  const int status = batch_->process(batch);
  interrupt_ = nullptr;
  return status;
}

// llama.cpp's threads meet at a barrier after every node, so it gets only one thread unless the
// graph has heavy nodes that are not ours.
int LlamaModel::process_on_our_kernels(std::span<const Input> batch, const Interrupt& interrupt) {
  const int stock_threads = hook_->leaves_heavy_nodes() ? threads_.count : 1;
  kernels::Team& team = team_for(threads_, settings_.is_draft, stock_threads);
  hook_->begin_pass(team, interrupt);
  int status = 0;
  try {
    if (stock_threads == 1) {
      team.wake_helpers();
    }
    status = process(batch, stock_threads, [&] { return team.stopped() || interrupt(); });
  } catch (...) {
    team.finish();
    throw;
  }
  team.finish();
  return status;
}

std::span<const float> LlamaModel::logits(int index) const {
  const float* row = llama_get_logits_ith(context_.get(), index);
  if (row == nullptr) {
    throw std::runtime_error("the model gave no logits");
  }
  return {row, static_cast<std::size_t>(limits_.vocabulary)};
}

int LlamaModel::truncate(int sequence, int length) {
  if (checkpoints_) {
    return checkpoints_->truncate(length);
  }
  const auto remove_from = [&](int position) {
    bool removed = true;
    for (int id = style_.id(sequence, 0); id < style_.id(sequence + 1, 0); ++id) {
      removed = llama_memory_seq_rm(llama_get_memory(context_.get()), id, position, -1) && removed;
    }
    return removed;
  };
  if (remove_from(length)) {
    return length;
  }
  remove_from(0);
  return 0;
}

void LlamaModel::share(int from, int to, int begin, int end) {
  for (int copy = 0; copy < style_.ids_per_sequence; ++copy) {
    llama_memory_seq_cp(llama_get_memory(context_.get()), style_.id(from, copy),
                        style_.id(to, copy), begin, end);
  }
}

std::vector<int> LlamaModel::cached_lengths() const {
  std::vector<int> lengths(style_.ids());
  for (int id = 0; id < style_.ids(); ++id) {
    lengths[id] = 1 + llama_memory_seq_pos_max(llama_get_memory(context_.get()), id);
  }
  return lengths;
}

std::optional<std::string> LlamaModel::chat_template() const {
  const char* text = llama_model_chat_template(weights_.get(), nullptr);
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

} // namespace ssd::llama
