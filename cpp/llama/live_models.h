// Metal's static destructor aborts if any buffer is still allocated. A program may well exit with
// an engine open, so its models are freed first.
#pragma once

#include <memory>

#include "llama/model.h"

namespace ssd::llama {

void free_at_exit(const std::shared_ptr<LlamaModel>& model);
// Once no reply is running. The models must not be used again.
void free_live_models();
// For a child of fork(), whose models belong to its parent's devices.
void forget_live_models();

} // namespace ssd::llama
