// The generations that Python holds.
#pragma once

#include <memory>

#include "decode/generation.h"

namespace ssd::bindings {

// Needs the GIL, and lets go of it while it waits for the generation's thread.
struct DeleteGeneration {
  void operator()(Generation* generation) const;
};
using HeldGeneration = std::unique_ptr<Generation, DeleteGeneration>;

HeldGeneration hold(std::unique_ptr<Generation> generation);
// Cancels them all, and waits some seconds at most for each.
void stop_generations();

} // namespace ssd::bindings
