#include "llama/model.h"

#include <algorithm>
#include <stdexcept>

#include "kernels/graph_nodes.h"
#include "llama/aborts.h"
#include "llama/log.h"
#include "llama/probe.h"

namespace ssd::llama {
namespace {

constexpr int kBatch = 512;
// On the CPU a longer pass reads a prompt no faster, and makes a cancellation wait longer.
constexpr int kCpuBatch = 128;
// From 32 tokens on, llama.cpp takes the CPU's products away: to BLAS, or to a GPU, which must then
// be sent the weights.
constexpr int kLongestKeptOnCpu = 31;
constexpr int kPipelinedBatches = 4; // several GPUs work at once only on the batches of one pass
constexpr int kAborted = 2;

BatchStyle style_for(const llama_model& weights, const ModelSettings& settings) {
  Head head = Head::None;
  if (settings.target) {
    head = setting(weights, "general.architecture") == "eagle3" ? Head::Eagle3 : Head::Mtp;
  } else if (has_state(weights)) { // the head of such a model has only attention
    return {.sequences = settings.is_draft ? 1 + kWidestStep : 1,
            .ids_per_sequence = 1,
            .padding = Padding::None};
  }
  const Padding steady = settings.is_draft ? Padding::DraftSteps : Padding::Proposals;
  return {.sequences = kMaxSequences,
          .ids_per_sequence = llama_model_n_swa(&weights) > 0 ? 2 : 1,
          .padding = settings.steady_shapes ? steady : Padding::None,
          .prefix_cache_sequences =
              (settings.prefix_cache > 0 || settings.replies > 1) && head == Head::None
                  ? kPrefixCacheSequences
                  : 0,
          .head = head};
}

// That a pass multiplies by. An MTP head runs one layer and the output, whatever else its file has.
double parameters_of(const llama_model& weights, Head head, const llama_model* target) {
  if (head != Head::Mtp) {
    return static_cast<double>(llama_model_n_params(&weights));
  }
  const double output = static_cast<double>(llama_model_n_embd(target)) *
                        llama_vocab_n_tokens(llama_model_get_vocab(target));
  return output + static_cast<double>(llama_model_n_params(target)) / llama_model_n_layer(target);
}

} // namespace

LlamaModel::LlamaModel(ModelSettings settings, const kernels::KernelSet* kernels,
                       const LoadProgress& progress)
    : settings_(std::move(settings)), weights_(own_or_shared_weights(kernels != nullptr, progress)),
      vocabulary_(*weights_), style_(style_for(*weights_, settings_)),
      pools_(settings_.cores, settings_.is_draft), threads_{.count = settings_.threads} {
  const bool is_recurrent = !settings_.target && has_state(*weights_);
  if (settings_.target) {
    taps_ = taps_for(*weights_, *settings_.target->weights_);
  }
  if (kernels != nullptr) {
    hook_ =
        std::make_unique<kernels::GraphHook>(*kernels, settings_.offloads.empty() && !is_recurrent);
    if (settings_.offloads.empty() && !settings_.target) {
      release_mapped_weights(*weights_);
    }
  }
  create_context();
  if (!settings_.lora.empty()) {
    apply_adapter(settings_.lora, *weights_, *context_);
  }
  batch_ = std::make_unique<Batch>(*context_, style_);
  if (is_recurrent && !settings_.is_draft) {
    checkpoints_ = std::make_unique<Checkpoints>(*context_);
  }
}

std::shared_ptr<llama_model> LlamaModel::own_or_shared_weights(bool for_our_kernels,
                                                               const LoadProgress& progress) const {
  if (settings_.target && settings_.target->settings_.path == settings_.path) {
    return settings_.target->weights_;
  }
  return load_weights(settings_, for_our_kernels, progress);
}

int LlamaModel::longest_pass() const {
  if (!is_offloaded()) {
    return hook_ && kernels::accelerator() != nullptr ? kLongestKeptOnCpu : kCpuBatch;
  }
  if (settings_.target) {
    return kCpuBatch;
  }
  const bool pipelines = settings_.offloads.size() > 1 && !uses_cpu() && !has_state(*weights_);
  return kBatch * (pipelines ? kPipelinedBatches : 1);
}

void LlamaModel::create_context() {
  const int trained = llama_model_n_ctx_train(weights_.get());
  const int positions = trained > 0 ? std::min(settings_.context, trained) : settings_.context;
  // A target's tree is one proposal, and a draft's has a long path in every sequence.
  const int tree_cells = settings_.is_draft ? kMaxSequences * kMaxDepth : style_.sequences - 1;
  const int prefix_cache = style_.prefix_cache_sequences > 0 ? settings_.prefix_cache : 0;

  llama_context_params params = llama_context_default_params();
  params.n_ctx = std::max(kBatch, positions + tree_cells + prefix_cache +
                                      (style_.padding != Padding::None ? kLargestPadded : 0));
  params.n_ubatch = settings_.target ? kCpuBatch : kBatch;
  params.n_batch = std::max<int>(static_cast<int>(params.n_ubatch), longest_pass());
  params.type_k = params.type_v = settings_.cache_type;
  params.n_seq_max = style_.ids();
  params.n_rs_seq = style_.sequences == 1 ? kSnapshots : 0;
  params.n_outputs_max =
      style_.head == Head::Eagle3 ? params.n_batch : std::max(1 + kMaxLookahead, style_.ids());
  params.ctx_type = style_.head == Head::Mtp ? LLAMA_CONTEXT_TYPE_MTP : LLAMA_CONTEXT_TYPE_DEFAULT;
  params.ctx_other = settings_.target ? settings_.target->context_.get() : nullptr;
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
  if (settings_.target) {
    // An MTP graph has a state for every input. Masking would give the first ones, not the wanted.
    llama_set_embeddings_nextn(context_.get(), true, style_.head == Head::Eagle3);
  }
  const int snapshots = static_cast<int>(llama_n_rs_seq(context_.get()));
  const int batch = std::min(static_cast<int>(llama_n_batch(context_.get())), longest_pass());
  const int widest = is_offloaded() && uses_cpu() ? kLongestKeptOnCpu : batch;
  const bool is_recurrent = !settings_.target && has_state(*weights_);
  limits_ = {.vocabulary = vocabulary_.size(),
             .context = positions,
             .batch = batch,
             .sequences = style_.sequences,
             .proposal = std::min(snapshots > 0 ? snapshots : kMaxLookahead, widest - 1),
             .parameters =
                 parameters_of(*weights_, style_.head,
                               settings_.target ? settings_.target->weights_.get() : nullptr),
             .prefix_cache = prefix_cache,
             .experts_used = experts_used(*weights_),
             .recurrent = is_recurrent,
             .head = style_.head,
             .replies = is_recurrent ? 1 : std::clamp(settings_.replies, 1, kMaxReplies)};
}

bool LlamaModel::activate_kernels() {
  return hook_->activate(threads_.count,
                         settings_.target ? settings_.target->hook_.get() : nullptr);
}

void LlamaModel::give_states_for(const LlamaModel* draft) {
  if (const Taps wanted = draft != nullptr ? draft->taps_ : Taps(); wanted != taps_) {
    set_taps(*context_, taps_, false);
    set_taps(*context_, wanted, true);
    taps_ = wanted;
  }
}

void LlamaModel::set_window(int tokens) {
  if (hook_) {
    hook_->set_window(tokens);
  }
}

bool LlamaModel::evaluate(std::span<const Input> batch, const Interrupt& interrupt) {
  const std::scoped_lock lock(pass_mutex_);
  check_workers(settings_);
  if (checkpoints_) {
    checkpoints_->begin_pass(batch);
  }
  const LogCapture log;
  const int status = style_.head == Head::Eagle3
                         ? encode_and_run(batch, interrupt)
                         : run([&] { return batch_->process(batch); }, interrupt);
  check_workers(settings_);
  if (status != 0 && status != kAborted) {
    throw std::runtime_error("llama.cpp failed with status " + std::to_string(status) + ": " +
                             log.first_error());
  }
  // Metal finds a failure only while it is waited for, and tells nothing but the log. The logits
  // are then the last pass's.
  if (status == 0 && log.first_error().find("command buffer") != std::string::npos) {
    throw std::runtime_error("the GPU failed, perhaps for lack of memory: " + log.first_error());
  }
  if (checkpoints_ && status == 0) {
    checkpoints_->end_pass();
  }
  return status == 0;
}

int LlamaModel::encode_and_run(std::span<const Input> batch, const Interrupt& interrupt) {
  std::vector<Input> inputs(batch.begin(), batch.end());
  const std::size_t width = taps_.size() * llama_model_n_embd(settings_.target->weights_.get());
  const int status = run([&] { return batch_->encode(inputs, width); }, interrupt);
  return status != 0 ? status : run([&] { return batch_->process(inputs); }, interrupt);
}

int LlamaModel::run(const Process& process, const Interrupt& interrupt) {
  if (hook_ && hook_->is_active()) {
    return run_on_our_kernels(process, interrupt);
  }
  pools_.prepare(threads_, threads_.count, *context_);
  return run_until(process, interrupt);
}

int LlamaModel::run_until(const Process& process, const Interrupt& interrupt) {
  interrupt_ = &interrupt;
  const int status = process();
  interrupt_ = nullptr;
  return status;
}

// llama.cpp's threads meet at a barrier after every node, so it gets only one thread unless the
// graph has heavy nodes that are not ours.
int LlamaModel::run_on_our_kernels(const Process& process, const Interrupt& interrupt) {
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

std::span<const float> LlamaModel::logits(int index) const {
  const float* row = llama_get_logits_ith(context_.get(), index);
  if (row == nullptr) {
    throw std::runtime_error("the model gave no logits");
  }
  return {row, static_cast<std::size_t>(limits_.vocabulary)};
}

SharedState LlamaModel::state(int index) const {
  if (taps_.empty()) {
    return nullptr;
  }
  return settings_.target ? predicted_state(*context_, index)
                          : tapped_state(*context_, taps_, index);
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

std::map<std::string, std::string> LlamaModel::metadata() const {
  const auto read = [&](auto function, int index) {
    std::string text(function(weights_.get(), index, nullptr, 0), '\0');
    function(weights_.get(), index, text.data(), text.size() + 1);
    return text;
  };
  std::map<std::string, std::string> values;
  for (int index = 0; index < llama_model_meta_count(weights_.get()); ++index) {
    values[read(llama_model_meta_key_by_index, index)] =
        read(llama_model_meta_val_str_by_index, index);
  }
  return values;
}

std::optional<std::string> LlamaModel::chat_template() const {
  const char* text = llama_model_chat_template(weights_.get(), nullptr);
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

void LlamaModel::end_helpers() {
  if (const std::unique_lock lock(pass_mutex_, std::try_to_lock); lock) {
    pools_.end_helpers();
  }
}

bool LlamaModel::free_unless_in_a_pass() {
  const std::unique_lock lock(pass_mutex_, std::try_to_lock);
  if (lock) {
    checkpoints_.reset();
    batch_.reset();
    context_.reset();
    weights_.reset();
  }
  return lock.owns_lock();
}

} // namespace ssd::llama
