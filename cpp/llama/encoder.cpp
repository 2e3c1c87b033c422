#include "llama/encoder.h"

#include <algorithm>
#include <array>
#include <functional>
#include <future>
#include <stdexcept>
#include <string_view>

#include "llama/aborts.h"
#include "llama/internals.h"

namespace ssd::llama {
namespace {

// The texts of a pass share one mask, so its cost grows with the square of their tokens.
constexpr int kCpuPass = 256;
constexpr int kDevicePass = 2048;
constexpr int kMostTexts = 64;

int pass_for(const Weights& weights) { return weights.is_offloaded() ? kDevicePass : kCpuPass; }

llama_context_params encoder_params(const ContextParts& parts, enum llama_pooling_type pooling) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch =
      std::max(parts.settings.tokens, pass_for(*parts.weights));
  params.n_seq_max = parts.weights->has_recurrent_layers() ? 1 : kMostTexts;
  params.kv_unified = params.embeddings = true;
  params.pooling_type = pooling;
  return params;
}

std::vector<float> second_type_of(llama_context& context) {
  for (const ggml_tensor* node : graph_of(context, 1)) {
    const ggml_tensor* types = node->view_src;
    if (types != nullptr && std::string_view(types->name) == "token_types.weight" &&
        types->type == GGML_TYPE_F32 && types->ne[1] > 1) {
      std::vector<float> first(types->ne[0]);
      std::vector<float> second(types->ne[0]);
      ggml_backend_tensor_get(types, first.data(), 0, types->nb[1]);
      ggml_backend_tensor_get(types, second.data(), types->nb[1], types->nb[1]);
      std::ranges::transform(second, first, second.begin(), std::minus());
      return second;
    }
  }
  return {};
}

// Returns null if the kernels fail their check.
std::unique_ptr<Encoder> try_to_load(const WeightsSettings& weights, const ContextSettings& context,
                                     const kernels::KernelSet* kernels,
                                     enum llama_pooling_type pooling) {
  const ContextParts parts{.weights =
                               std::make_shared<Weights>(weights, kernels != nullptr, nullptr),
                           .settings = context,
                           .kernels = kernels};
  const llama_model* model = parts.weights->handle();
  if (llama_model_has_encoder(model) && llama_model_has_decoder(model)) {
    throw std::runtime_error("it has both an encoder and a decoder");
  }
  auto encoder = std::make_unique<Encoder>(parts, pooling);
  // The kernels need to see a pass. On one thread, a failed assertion in it may throw.
  const auto try_and_activate = [&] {
    const AssertionsThrow assertions;
    encoder->context()->set_threads({.count = 1});
    encoder->encode(std::array{EncoderInput{.tokens = {0, 0}}});
    encoder->context()->set_threads({.count = context.threads});
    return kernels == nullptr || encoder->context()->activate_kernels();
  };
  return std::async(std::launch::async, try_and_activate).get() ? std::move(encoder) : nullptr;
}

} // namespace

Encoder::Encoder(const ContextParts& parts, enum llama_pooling_type pooling)
    : context_(std::make_shared<Context>(parts, encoder_params(parts, pooling), nullptr)),
      batch_(llama_batch_ext_init(&context_->handle())), longest_text_(parts.settings.tokens),
      usual_pass_(pass_for(*parts.weights)),
      width_(llama_model_n_embd_out(parts.weights->handle())) {
  if (pooling == LLAMA_POOLING_TYPE_RANK) {
    width_ = static_cast<int>(llama_model_n_cls_out(parts.weights->handle()));
    second_type_ = second_type_of(context_->handle());
  }
}

std::vector<float> Encoder::encode(std::span<const EncoderInput> inputs) {
  const auto is_known = [&](Token token) { return token >= 0 && token < vocabulary().size(); };
  for (const auto& [tokens, second_part] : inputs) {
    if (tokens.empty() || length_of(tokens) > longest_text_ ||
        !std::ranges::all_of(tokens, is_known)) {
      throw std::invalid_argument("a text is empty, is too long, or has an unknown token");
    }
  }
  std::vector<float> rows(inputs.size() * width_);
  const std::unique_lock lock = context_->begin_pass();
  const std::size_t most = llama_n_seq_max(&context_->handle());
  for (std::size_t begin = 0, count = 0; begin < inputs.size(); begin += count) {
    const std::span rest = inputs.subspan(begin, std::min(most, inputs.size() - begin));
    int tokens = length_of(rest.front().tokens);
    for (count = 1;
         count < rest.size() && (tokens += length_of(rest[count].tokens)) <= usual_pass_;) {
      ++count;
    }
    run_pass(rest.first(count), std::span(rows).subspan(begin * width_));
  }
  return rows;
}

void Encoder::run_pass(std::span<const EncoderInput> inputs, std::span<float> rows) {
  llama_context& context = context_->handle();
  llama_memory_clear(llama_get_memory(&context), false);
  llama_batch_ext_clear(batch_.get());
  for (int sequence = 0; sequence < length_of(inputs); ++sequence) {
    add(inputs[sequence], sequence);
  }
  const auto process = [&] {
    const int status = llama_process(&context, LLAMA_PROCESS_TYPE_DECODE, batch_.get());
    llama_synchronize(&context);
    return status;
  };
  context_->run({}, process, [] { return false; });
  for (int sequence = 0; sequence < length_of(inputs); ++sequence) {
    const float* row = llama_get_embeddings_seq(&context, sequence);
    if (row == nullptr) {
      throw std::runtime_error("the model gave no embedding");
    }
    std::copy_n(row, width_, rows.subspan(static_cast<std::size_t>(sequence) * width_).begin());
  }
}

void Encoder::add(const EncoderInput& input, int sequence) {
  std::vector<float> row(second_type_.size());
  for (int position = 0; const Token token : input.tokens) {
    int index = 0;
    if (row.empty()) {
      index = llama_batch_ext_add_token(batch_.get(), sequence, token);
    } else {
      read_embedding(*context_->weights()->handle(), token, row);
      if (input.second_part > 0 && position >= input.second_part) {
        std::ranges::transform(row, second_type_, row.begin(), std::plus());
      }
      index = llama_batch_ext_add_embd(batch_.get(), sequence,
                                       {.data = row.data(), .n_rows = 1, .n_embd = row.size()});
    }
    const std::array positions{position, position, position, 0};
    if (index < 0 || !llama_batch_ext_set_pos(batch_.get(), index, positions.data()) ||
        !llama_batch_ext_set_output_logits(batch_.get(), index, true)) {
      throw std::runtime_error("llama.cpp refused token " + std::to_string(token));
    }
    ++position;
  }
}

std::unique_ptr<Encoder> load_encoder(const WeightsSettings& weights, ContextSettings context,
                                      const kernels::KernelSet* kernels,
                                      enum llama_pooling_type pooling) {
  context.is_encoder = true;
  std::unique_ptr<Encoder> encoder = try_to_load(weights, context, kernels, pooling);
  return encoder ? std::move(encoder) : try_to_load(weights, context, nullptr, pooling);
}

} // namespace ssd::llama
