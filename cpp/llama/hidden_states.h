// The hidden states that a target gives its head, and that the head predicts.
#pragma once

#include <llama.h>

#include <vector>

#include "decode/model.h"
#include "llama/weights.h"

namespace ssd::llama {

// The layers of a target whose inputs a head reads. One past the last stands for the final state.
using Taps = std::vector<int>;

// Throws std::runtime_error if the target cannot give them.
Taps taps_for(const Weights& head, const Weights& target);
void set_taps(llama_context& target, const Taps& taps, bool on);

// These two are of the last pass, by index in its batch.
SharedState tapped_state(llama_context& target, const Taps& taps, int index);
SharedState predicted_state(llama_context& head, int index);

} // namespace ssd::llama
