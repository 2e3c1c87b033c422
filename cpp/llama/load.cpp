#include "llama/load.h"

#include <algorithm>
#include <future>
#include <stdexcept>

#include "decode/cache/kv_tree.h"
#include "llama/aborts.h"
#include "llama/coverage.h"
#include "llama/heads/head.h"
#include "llama/hybrid/hybrid_model.h"
#include "llama/windowed_model.h"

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
  kv.evaluate_last(Path(2, 0), 1, [&] {
    return !model.weights().is_offloaded() && model.limits().head == Head::None;
  });
  kv.keep({});
}

// A head may be found with no flag, so one that llama.cpp would abort on must only fail to load.
// On one thread, an assertion may throw within a pass.
void try_head(LlamaModel& head, int threads) {
  const AssertionsThrow assertions;
  head.set_threads({.count = 1});
  show_graph(head);
  head.set_threads({.count = threads});
}

bool activate_and_check(LlamaModel& model) {
  if (model.limits().head == Head::None) { // The hook has seen a head's graph in its trial.
    show_graph(model);
  }
  if (!model.context()->activate_kernels()) {
    return false;
  }
  show_graph(model); // This second look tells whether all of the graph is ours.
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
  pass(kLargestPadded, 1); // A prefill like this one also resets the padded size.
}

using MakeModel =
    std::function<std::unique_ptr<LlamaModel>(const kernels::KernelSet*, bool may_plan)>;

Loaded load_on_best_kernels(const std::string& path, const kernels::KernelSet* kernels,
                            const MakeModel& make) {
  const auto stock = [&](const char* why) {
    return Loaded{.model = make(nullptr, false), .why_stock = why};
  };
  if (kernels == nullptr) {
    return stock("");
  }
  if (coverage_of(read_header(path), *kernels).share < kLeastCoverage) {
    return stock("ours do not cover its weight types");
  }
  if (!llama_supports_mmap()) {
    return stock("ours cannot attach to this build of llama.cpp");
  }
  for (const bool may_plan : {true, false}) {
    std::unique_ptr<LlamaModel> model = make(kernels, may_plan);
    // The check has a thread of its own, so that OpenMP's team ends with it (see reply_thread.h).
    if (std::async(std::launch::async, activate_and_check, std::ref(*model)).get()) {
      return {.model = std::move(model), .why_stock = ""};
    }
    if (dynamic_cast<HybridModel*>(model.get()) == nullptr) {
      break;
    }
  }
  return stock("ours disagreed with plain arithmetic in a trial");
}

} // namespace

std::unique_ptr<LlamaModel> make_model(std::shared_ptr<Weights> weights,
                                       const ContextSettings& context,
                                       const kernels::KernelSet* kernels, bool may_plan,
                                       const LlamaModel* target) {
  ContextParts parts{.weights = std::move(weights), .settings = context, .kernels = kernels};
  if (target != nullptr) {
    return make_head_model(parts, *target);
  }
  const llama_model* model = parts.weights->handle();
  if (llama_model_has_encoder(model) || !llama_model_has_decoder(model) ||
      llama_model_is_diffusion(model)) {
    throw std::runtime_error("it is not a model that continues text token by token");
  }
  parts.plans_passes = may_plan && kernels != nullptr && can_plan_passes(*parts.weights);
  const ContextPlan plan = plan_context(parts);
  if (parts.plans_passes) {
    return std::make_unique<HybridModel>(parts, plan);
  }
  return plan.window_cells > 0 ? std::make_unique<WindowedModel>(parts, plan)
                               : std::make_unique<LlamaModel>(parts, plan);
}

Loaded load_model(const WeightsSettings& weights, const ContextSettings& context,
                  const kernels::KernelSet* kernels, const LoadProgress& progress,
                  const LlamaModel* target) {
  if (target != nullptr) {
    check_token_maps(read_header(weights.path), target->limits().vocabulary);
  }
  const bool is_shared = target != nullptr && target->weights().settings().path == weights.path;
  const auto make = [&](const kernels::KernelSet* used, bool may_plan) {
    const std::shared_ptr<Weights> own =
        is_shared ? target->context()->weights()
                  : std::make_shared<Weights>(weights, used != nullptr, progress);
    std::unique_ptr<LlamaModel> model = make_model(own, context, used, may_plan, target);
    if (target != nullptr) {
      try_head(*model, context.threads);
    }
    return model;
  };
  Loaded loaded = load_on_best_kernels(weights.path, kernels, make);
  // If some of a target's layers are on the CPU, a cold GPU adds little to the time of a pass.
  const Weights& placed = loaded.model->weights();
  if (placed.is_offloaded() && (context.is_draft || !placed.uses_cpu())) {
    std::async(std::launch::async, warm_up, std::ref(*loaded.model), context.is_draft).get();
  }
  loaded.model->context()->end_helpers();
  return loaded;
}

} // namespace ssd::llama
