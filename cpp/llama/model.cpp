#include "llama/model.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <tuple>

#include "llama/aborts.h"
#include "llama/log.h"
#include "llama/probe.h"

namespace ssd::llama {
namespace {

constexpr int kBatch = 512;
// On the CPU a longer pass reads a prompt no faster, and makes a cancellation wait longer.
constexpr int kCpuBatch = 128;
constexpr int kAborted = 2;

// Teams belong to the calling thread, so that their helpers end with a reply. Helpers keep the
// affinity that they were made with, and a team has either those or llama.cpp's threads.
kernels::Team& team_for(PassThreads threads, bool is_draft, int stock_threads) {
  thread_local std::map<std::tuple<PassThreads, bool, int>, kernels::Team> teams;
  return teams.try_emplace({threads, is_draft, stock_threads}, threads.count).first->second;
}

BatchStyle style_for(const llama_model& weights, const ModelSettings& settings) {
  Head head = Head::None;
  if (settings.target) {
    head = setting(weights, "general.architecture") == "eagle3" ? Head::Eagle3 : Head::Mtp;
  } else if (has_state(weights)) { // the head of such a model has only attention
    return {
        .sequences = settings.is_draft ? 1 + kWidestStep : 1, .ids_per_sequence = 1, .pad_from = 0};
  }
  const int fewest_padded = settings.is_draft ? 1 : 2; // plain decoding has one shape anyway
  return {.sequences = kMaxSequences,
          .ids_per_sequence = llama_model_n_swa(&weights) > 0 ? 2 : 1,
          .pad_from = settings.steady_shapes ? fewest_padded : 0,
          .prefix_cache_sequences =
              settings.prefix_cache > 0 && head == Head::None ? kPrefixCacheSequences : 0,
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
      pinning_(settings_.cores, settings_.is_draft), threads_{.count = settings_.threads} {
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

void LlamaModel::create_context() {
  const int trained = llama_model_n_ctx_train(weights_.get());
  const int positions = trained > 0 ? std::min(settings_.context, trained) : settings_.context;
  // A target's tree is one proposal, and a draft's has a long path in every sequence.
  const int tree_cells = settings_.is_draft ? kMaxSequences * kMaxDepth : style_.sequences - 1;
  const int prefix_cache = style_.prefix_cache_sequences > 0 ? settings_.prefix_cache : 0;

  llama_context_params params = llama_context_default_params();
  params.n_ctx = std::max(kBatch, positions + tree_cells + prefix_cache +
                                      (style_.pad_from > 0 ? kLargestPadded : 0));
  params.n_batch = params.n_ubatch = settings_.target ? kCpuBatch : kBatch;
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
  limits_ = {.vocabulary = vocabulary_.size(),
             .context = positions,
             .batch = std::min(static_cast<int>(llama_n_ubatch(context_.get())),
                               settings_.offloads.empty() ? kCpuBatch : kBatch),
             .sequences = style_.sequences,
             .proposal = snapshots > 0 ? snapshots : kMaxLookahead,
             .parameters =
                 parameters_of(*weights_, style_.head,
                               settings_.target ? settings_.target->weights_.get() : nullptr),
             .prefix_cache = prefix_cache,
             .experts_used = experts_used(*weights_),
             .recurrent = !settings_.target && has_state(*weights_),
             .head = style_.head};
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
  check_workers(settings_);
  pinning_.apply(threads_, *context_);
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
  return hook_ && hook_->is_active() ? run_on_our_kernels(process, interrupt)
                                     : run_on_threads(process, threads_.count, interrupt);
}

int LlamaModel::run_on_threads(const Process& process, int threads, const Interrupt& interrupt) {
  llama_set_n_threads(context_.get(), threads, threads);
  interrupt_ = &interrupt;
  const int status = process();
  interrupt_ = nullptr;
  return status;
}

// llama.cpp's threads meet at a barrier after every node, so it gets only one thread unless the
// graph has heavy nodes that are not ours.
int LlamaModel::run_on_our_kernels(const Process& process, const Interrupt& interrupt) {
  const int stock_threads = hook_->leaves_heavy_nodes() ? threads_.count : 1;
  kernels::Team& team = team_for(threads_, settings_.is_draft, stock_threads);
  hook_->begin_pass(team, interrupt);
  int status = 0;
  try {
    if (stock_threads == 1) {
      team.wake_helpers();
    }
    status = run_on_threads(process, stock_threads, [&] { return team.stopped() || interrupt(); });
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

std::optional<std::string> LlamaModel::chat_template() const {
  const char* text = llama_model_chat_template(weights_.get(), nullptr);
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

} // namespace ssd::llama
