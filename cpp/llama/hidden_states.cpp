#include "llama/hidden_states.h"

#include <stdexcept>

#include "llama/probe.h"

namespace ssd::llama {
namespace {

std::span<const float> layer_input(llama_context& context, int layer, int index) {
  const auto width = static_cast<std::size_t>(llama_model_n_embd(llama_get_model(&context)));
  return {llama_get_embeddings_layer_inp(&context, layer) + index * width, width};
}

bool is_final(const llama_context& context, int layer) {
  return layer == llama_model_n_layer(llama_get_model(&context));
}

} // namespace

Taps taps_for(const Weights& head, const Weights& target) {
  const std::span named(llama_model_target_layer_ids(head.handle()),
                        llama_model_target_layer_ids_n(head.handle()));
  Taps taps =
      named.empty() ? Taps{llama_model_n_layer(target.handle())} : Taps(named.begin(), named.end());
  if (!target.have_values()) {
    return taps;
  }
  try {
    probe_graph(*target.handle(), nullptr,
                [&](llama_context& context) { set_taps(context, taps, true); });
  } catch (const std::runtime_error&) {
    throw std::runtime_error("llama.cpp cannot give a head those layers of a " +
                             target.architecture() + " model");
  }
  return taps;
}

void set_taps(llama_context& target, const Taps& taps, bool on) {
  for (const int layer : taps) {
    if (is_final(target, layer)) {
      llama_set_embeddings_nextn(&target, on, false);
    } else {
      llama_set_embeddings_layer_inp(&target, layer, on);
    }
  }
}

std::span<const float> final_state(llama_context& context, int index) {
  const float* row = llama_get_embeddings_nextn_ith(&context, index);
  if (row == nullptr) {
    throw std::runtime_error("the model gave no hidden state");
  }
  return {row, static_cast<std::size_t>(llama_model_n_embd_out(llama_get_model(&context)))};
}

SharedState tapped_state(llama_context& target, const Taps& taps, int index, int sequence) {
  HiddenState state{.values = {}, .sequence = sequence};
  for (const int layer : taps) {
    const std::span<const float> part =
        is_final(target, layer) ? final_state(target, index) : layer_input(target, layer, index);
    state.values.insert(state.values.end(), part.begin(), part.end());
  }
  return std::make_shared<HiddenState>(std::move(state));
}

SharedState predicted_state(llama_context& head, int index, int sequence) {
  const std::span<const float> row = final_state(head, index);
  return std::make_shared<HiddenState>(
      HiddenState{.values = {row.begin(), row.end()}, .predicted = true, .sequence = sequence});
}

} // namespace ssd::llama
