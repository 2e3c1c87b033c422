#include "llama/model.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "llama/log.h"

namespace ssd::llama {
namespace {

constexpr int kBatch = 512;
constexpr int kAborted = 2;

llama_model_ptr load_weights(const std::string& path, bool for_our_kernels) {
  initialize();
  const LogCapture log;
  std::array<ggml_backend_dev_t, 1> no_devices{};
  llama_model_params params = llama_model_default_params();
  params.devices = no_devices.data();
  params.n_gpu_layers = 0;
  params.use_extra_bufts = !for_our_kernels;
  if (for_our_kernels) {
    params.load_mode = LLAMA_LOAD_MODE_MMAP;
  }
  llama_model_ptr weights(llama_model_load_from_file(path.c_str(), params));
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

bool add_to(llama_batch_ext& batch, const Input& input) {
  int index = -1;
  for (int sequence = 0; sequence < kMaxSequences; ++sequence) {
    if (!input.sequences[sequence]) {
      continue;
    }
    const bool added = index < 0
                           ? (index = llama_batch_ext_add_token(&batch, sequence, input.token)) >= 0
                           : llama_batch_ext_add_seq(&batch, index, sequence);
    if (!added) {
      return false;
    }
  }
  return llama_batch_ext_set_pos(&batch, index, &input.position) &&
         llama_batch_ext_set_output_logits(&batch, index, input.wants_logits);
}

} // namespace

LlamaModel::LlamaModel(const ModelSettings& settings, const kernels::KernelSet* kernels)
    : weights_(load_weights(settings.path, kernels != nullptr)), vocabulary_(*weights_),
      hook_(kernels != nullptr ? std::make_unique<kernels::GraphHook>(*kernels) : nullptr),
      threads_(settings.threads) {
  create_context(settings);
}

void LlamaModel::create_context(const ModelSettings& settings) {
  const int trained = llama_model_n_ctx_train(weights_.get());
  const int positions = trained > 0 ? std::min(settings.context, trained) : settings.context;
  const int sequences = can_roll_back() ? kMaxSequences : 1;
  // A target's tree is one proposal, and a draft's has a long path in every sequence.
  const int tree_cells = settings.is_draft ? sequences * kMaxDepth : sequences - 1;

  llama_context_params params = llama_context_default_params();
  params.n_ctx = std::max(kBatch, positions + tree_cells);
  params.n_batch = params.n_ubatch = kBatch;
  params.n_seq_max = sequences;
  params.n_outputs_max = std::max(1 + kMaxLookahead, kMaxSequences);
  params.n_threads = params.n_threads_batch = threads_;
  params.kv_unified = true; // so that sequences can share cells
  params.swa_full = true;
  params.op_offload = false;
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
  context_.reset(llama_init_from_model(weights_.get(), params));
  if (!context_) {
    throw std::runtime_error("no context of " + std::to_string(positions) +
                             " tokens could be made: " + log.first_error());
  }
  if (llama_get_memory(context_.get()) == nullptr || !llama_get_causal_attn(context_.get())) {
    throw std::runtime_error("it is an embedding model, which cannot write text");
  }
  batch_.reset(llama_batch_ext_init(context_.get()));
  limits_ = {.vocabulary = vocabulary_.size(),
             .context = positions,
             .batch = static_cast<int>(llama_n_ubatch(context_.get())),
             .sequences = sequences,
             .parameters = static_cast<double>(llama_model_n_params(weights_.get()))};
}

void LlamaModel::set_threads(int threads) {
  threads_ = threads;
  llama_set_n_threads(context_.get(), threads, threads);
}

void LlamaModel::set_window(int tokens) {
  if (hook_) {
    hook_->set_window(tokens);
  }
}

bool LlamaModel::evaluate(std::span<const Input> batch, const Interrupt& interrupt) {
  llama_batch_ext_clear(batch_.get());
  for (const Input& input : batch) {
    if (!add_to(*batch_, input)) {
      throw std::runtime_error("llama.cpp refused token " + std::to_string(input.token));
    }
  }
  if (hook_) {
    hook_->begin_pass(threads_);
  }
  const LogCapture log;
  interrupt_ = &interrupt;
  const int status = llama_process(context_.get(), LLAMA_PROCESS_TYPE_DECODE, batch_.get());
  interrupt_ = nullptr;
  if (status != 0 && status != kAborted) {
    throw std::runtime_error("llama.cpp failed with status " + std::to_string(status) + ": " +
                             log.first_error());
  }
  return status == 0;
}

std::span<const float> LlamaModel::logits(int index) const {
  const float* row = llama_get_logits_ith(context_.get(), index);
  if (row == nullptr) {
    throw std::runtime_error("the model gave no logits");
  }
  return {row, static_cast<std::size_t>(limits_.vocabulary)};
}

int LlamaModel::truncate(int sequence, int length) {
  llama_memory_t memory = llama_get_memory(context_.get());
  // A sliding window's cache may have reused cells that the next token would look back to.
  const auto window_is_whole = [&] {
    const int window = llama_model_n_swa(weights_.get());
    const int oldest = llama_memory_seq_pos_min(memory, sequence);
    return window <= 0 || (oldest >= 0 && oldest <= std::max(0, length - window + 1));
  };
  if (can_roll_back() && llama_memory_seq_rm(memory, sequence, length, -1) && window_is_whole()) {
    return length;
  }
  llama_memory_seq_rm(memory, sequence, -1, -1);
  return 0;
}

void LlamaModel::share(int from, int to, int begin, int end) {
  llama_memory_seq_cp(llama_get_memory(context_.get()), from, to, begin, end);
}

bool LlamaModel::can_roll_back() const {
  return !llama_model_is_recurrent(weights_.get()) && !llama_model_is_hybrid(weights_.get());
}

std::optional<std::string> LlamaModel::chat_template() const {
  const char* text = llama_model_chat_template(weights_.get(), nullptr);
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

} // namespace ssd::llama
