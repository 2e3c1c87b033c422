// The hidden states that a target gives its head, and that the head predicts.
#pragma once

#include <llama.h>

#include <vector>

#include "decode/model.h"
#include "llama/weights.h"

namespace ssd::llama {

// A head reads the inputs of these layers. One past the last stands for the final state.
using Taps = std::vector<int>;

// Throws std::runtime_error if the target cannot give them.
Taps taps_for(const Weights& head, const Weights& target);
void set_taps(llama_context& target, const Taps& taps, bool on);

// These three return the state of the input that had this index in the last pass.
std::span<const float> final_state(llama_context& context, int index);
SharedState tapped_state(llama_context& target, const Taps& taps, int index, int sequence);
SharedState predicted_state(llama_context& head, int index, int sequence = 0);

} // namespace ssd::llama
