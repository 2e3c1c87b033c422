#include "llama/thread_pools.h"

#include <ggml-cpu.h>

#include <algorithm>
#include <utility>

#include "llama/devices.h"
#include "platform/threads.h"

namespace ssd::llama {
namespace {

std::shared_ptr<ggml_threadpool> make_pool(int threads, std::span<const int> cpus) {
  ggml_threadpool_params params = ggml_threadpool_params_default(threads);
  params.poll = 0; // between passes, the other model may want these cores
  for (const int cpu : cpus) {
    params.cpumask[cpu] = true;
  }
  return {cpu_function<decltype(&ggml_threadpool_new)>("ggml_threadpool_new")(&params),
          cpu_function<decltype(&ggml_threadpool_free)>("ggml_threadpool_free")};
}

} // namespace

std::vector<int> cpus_for(PassThreads threads, bool is_draft, std::span<const Core> cores) {
  if (const int both = threads.count + threads.other_model;
      threads.other_model > 0 && both <= length_of(cores)) {
    const int boundary = length_of(cores) * std::max(threads.count, threads.other_model) / both;
    const bool is_first =
        threads.count == threads.other_model ? !is_draft : threads.count > threads.other_model;
    cores = is_first ? cores.first(boundary) : cores.subspan(boundary);
  }
  std::vector<int> cpus;
  for (const Core& core : cores) {
    cpus.insert(cpus.end(), core.begin(), core.end());
  }
  return cpus;
}

ThreadPools::ThreadPools(std::vector<Core> cores, bool is_draft)
    : cores_(std::move(cores)), is_draft_(is_draft) {
  const auto fits_a_mask = [](int cpu) { return cpu >= 0 && cpu < GGML_MAX_N_THREADS; };
  if (!std::ranges::all_of(cpus_for({}, is_draft, cores_), fits_a_mask)) {
    cores_.clear();
  }
}

kernels::Team& ThreadPools::prepare(PassThreads threads, int stock_threads,
                                    llama_context& context) {
  abandon_if_forked();
  const std::vector<int> cpus = cpus_for(threads, is_draft_, cores_);
  pin_this_thread(cpus); // llama.cpp pins a pool's threads, but not one that works alone
  Pool& pool = pools_[{threads, stock_threads}];
  if (!pool.stock) {
    pool.stock = make_pool(stock_threads, cpus);
  }
  if (!pool.team) {
    pool.team = std::make_unique<kernels::Team>(threads.count);
  }
  // With no pool and no OpenMP, as on macOS, llama.cpp would make and join threads in every pass.
  llama_attach_threadpool(&context, pool.stock.get(), pool.stock.get());
  llama_set_n_threads(&context, stock_threads, stock_threads);
  return *pool.team;
}

void ThreadPools::end_helpers() {
  abandon_if_forked();
  for (auto& [threads, pool] : pools_) {
    pool.team.reset();
  }
}

// They are overwritten and not destroyed, which would wait for threads that the child lacks.
void ThreadPools::abandon_if_forked() {
  if (const int now = process_id(); std::exchange(process_, now) != now) {
    std::construct_at(&pools_);
  }
}

} // namespace ssd::llama
