// Keeps two models that work at once on separate cores.
#pragma once

#include <llama.h>

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "decode/model.h"

namespace ssd::llama {

using Core = std::vector<int>; // its logical CPUs

// All of the cores are divided, in proportion to the threads, so that several processes which each
// use a few do not all get the same ones. The model with more threads gets the first cores, which
// tend to be faster.
std::vector<int> cpus_for(PassThreads threads, bool is_draft, std::span<const Core> cores);

// Serves one context, which it must outlive. With no cores it does nothing.
class Pinning {
public:
  Pinning(std::vector<Core> cores, bool is_draft);

  // Call before each pass, on the thread that will start it. That thread stays pinned.
  void apply(PassThreads threads, llama_context& context);

private:
  using Pool = std::shared_ptr<ggml_threadpool>;

  std::vector<Core> cores_;
  bool is_draft_;
  std::map<PassThreads, Pool> pools_; // llama.cpp still touches the last one when it takes the next
};

} // namespace ssd::llama
