#include "llama/load.h"

#include <future>

#include "decode/cache/kv_tree.h"
#include "llama/coverage.h"

namespace ssd::llama {
namespace {

// With our kernels attached, llama.cpp cannot repack the matrices that they do not cover. So a
// model with less than this share covered is faster without them.
constexpr double kLeastCoverage = 0.1;

// The hook sees a graph's nodes before they are computed, so a pass that stops at once will do. One
// that is divided among devices is shown a piece at a time, and a head may have two.
void show_graph(LlamaModel& model) {
  KvCache cache(model);
  KvTree kv(cache);
  kv.evaluate_last(Path(2, 0), 1,
                   [&] { return !model.is_offloaded() && model.limits().head == Head::None; });
  kv.keep({});
}

bool activate_and_check(LlamaModel& model) {
  show_graph(model);
  if (!model.activate_kernels()) {
    return false;
  }
  show_graph(model); // which tells whether it is wholly ours
  return true;
}

// A GPU compiles or loads its kernels for each size on first use. A size or a draft that was timed
// on such a pass would be judged too slow to run again.
void warm_up(LlamaModel& model, bool is_draft) {
  KvCache cache(model);
  KvTree kv(cache);
  const auto pass = [&](int size, int outputs) {
    const int count = std::min(size, model.limits().context);
    kv.evaluate_last(Path(count, 0), std::min(count, outputs), [] { return false; });
    kv.keep({});
  };
  for (const int size : {1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 24}) {
    if (!is_draft || size <= kWidestStep) {
      pass(size, size);
    }
  }
  pass(kLargestPadded, 1); // like a prompt, which also lets go of the held size
}

LoadedModel load_on_best_kernels(const ModelSettings& settings, const kernels::KernelSet* kernels,
                                 const LoadProgress& progress) {
  const auto stock = [&](const char* why) {
    return LoadedModel{.model = std::make_unique<LlamaModel>(settings, nullptr, progress),
                       .why_stock = why};
  };
  if (kernels == nullptr) {
    return stock("");
  }
  if (coverage_of(read_header(settings.path), *kernels).share < kLeastCoverage) {
    return stock("ours do not cover its weight types");
  }
  if (!llama_supports_mmap()) {
    return stock("ours cannot attach to this build of llama.cpp");
  }
  auto model = std::make_unique<LlamaModel>(settings, kernels, progress);
  // On a thread of its own, so that OpenMP's team ends with it (see reply_thread.h).
  if (std::async(std::launch::async, activate_and_check, std::ref(*model)).get()) {
    return {.model = std::move(model), .why_stock = ""};
  }
  model.reset();
  return stock("ours disagreed with plain arithmetic in a trial");
}

} // namespace

LoadedModel load_model(const ModelSettings& settings, const kernels::KernelSet* kernels,
                       const LoadProgress& progress) {
  if (settings.target) {
    check_token_maps(read_header(settings.path), settings.target->limits().vocabulary);
  }
  LoadedModel loaded = load_on_best_kernels(settings, kernels, progress);
  // Beside layers on the CPU, that time is a small part of a target's pass.
  if (loaded.model->is_offloaded() && (settings.is_draft || !loaded.model->uses_cpu())) {
    std::async(std::launch::async, warm_up, std::ref(*loaded.model), settings.is_draft).get();
  }
  loaded.model->end_helpers();
  return loaded;
}

} // namespace ssd::llama
