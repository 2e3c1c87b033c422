// Times our matrix kernels against llama.cpp's, on made-up weights.
#pragma once

#include "kernels/kernel_set.h"

namespace ssd::llama {

struct TrialSeconds {
  double ours = 0;
  double theirs = 0; // with llama.cpp's repacking, where it has any
};

// The common weight types, each for one token and for four. Takes a fraction of a second.
// Both sides run on one thread and are timed by its own clock, so that a busy machine matters
// little.
TrialSeconds time_kernels(const kernels::KernelSet& kernels);

} // namespace ssd::llama
