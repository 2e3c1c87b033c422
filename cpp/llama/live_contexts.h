// Metal's static destructor aborts if any buffer is still allocated. A program may well exit with
// an engine open, so its contexts and their weights are freed first.
#pragma once

#include <memory>

#include "llama/context.h"
#include "llama/projector.h"

namespace ssd::llama {

void free_at_exit(const std::shared_ptr<Context>& context);
void free_at_exit(const std::shared_ptr<Projector>& projector);
// Call this once no reply is running. The contexts must not be used again.
void free_live_contexts();
// Call this in a child of fork(), whose contexts belong to its parent's devices.
void forget_live_contexts();

} // namespace ssd::llama
