// The threads of a model's passes. Two models that work at once are kept on separate cores.
#pragma once

#include <llama.h>

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "decode/model.h"
#include "kernels/team.h"
#include "platform/process.h"

namespace ssd::llama {

using Core = std::vector<int>; // its logical CPUs

// All of the cores are divided, in proportion to the threads, so that several processes which each
// use a few do not all get the same ones. The model with more threads gets the first cores, which
// tend to be faster.
std::vector<int> cpus_for(PassThreads threads, bool is_draft, std::span<const Core> cores);

// Serves one context, which it must outlive. With no cores it pins nothing. Threads are made on
// first use, and sleep between passes.
class ThreadPools {
public:
  ThreadPools(std::vector<Core> cores, bool is_draft);
  ThreadPools(const ThreadPools&) = delete;
  ThreadPools& operator=(const ThreadPools&) = delete;
  ~ThreadPools() { abandon_if_forked(); }

  // Call before each pass, on the thread that will start it. That thread stays pinned. llama.cpp
  // gets `stock_threads` of the pass's threads, and the team that is returned has them all.
  kernels::Team& prepare(PassThreads threads, int stock_threads, llama_context& context);
  // Ends the teams' threads, so that an idle model has none unless llama.cpp lacks OpenMP.
  void end_helpers();

private:
  struct Pool {
    std::shared_ptr<ggml_threadpool> stock;
    std::unique_ptr<kernels::Team> team;
  };
  // All are kept, because llama.cpp still touches the last one when it takes the next.
  using Pools = std::map<std::pair<PassThreads, int>, Pool>;

  void abandon_if_forked();

  std::vector<Core> cores_;
  bool is_draft_;
  Pools pools_;
  int process_ = process_id(); // that has their threads
};

} // namespace ssd::llama
