#include "llama/load.h"

#include <array>
#include <future>
#include <vector>

#include "decode/sequences.h"
#include "llama/header.h"

namespace ssd::llama {
namespace {

// llama.cpp cannot repack the rest of a model that we take, so that rest has to be small.
constexpr double kLeastCoverage = 0.8;
// Rounding activations to 8 bits leaves a few hundredths; a wrong kernel leaves about 1.
constexpr double kLargestRelativeError = 0.3;

double coverage(const Header& header) {
  std::size_t covered = 0;
  std::size_t total = 0;
  for (const TensorInfo& tensor : header.tensors) {
    covered += tensor.matrices == 1 && kernels::weight_type(tensor.type) ? tensor.bytes : 0;
    total += tensor.rows > 1 ? tensor.bytes : 0;
  }
  return static_cast<double>(covered) / static_cast<double>(std::max<std::size_t>(1, total));
}

// llama.cpp gives these a share of every graph, and they cannot run a node of ours.
bool has_accelerator() {
  return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_ACCEL) != nullptr;
}

std::vector<float> sample_logits(LlamaModel& model) {
  const int size = model.limits().vocabulary;
  const std::array<Token, 2> text{model.vocabulary().bos().value_or(0), size / 100};
  Sequences sequences(model);
  sequences.evaluate_last(text, 1, [] { return false; });
  std::vector<float> logits(sequences.logits(0).begin(), sequences.logits(0).end());
  sequences.keep({});
  return logits;
}

bool activate_and_check(LlamaModel& model) {
  const std::vector<float> theirs = sample_logits(model);
  model.activate_kernels();
  const std::vector<float> ours = sample_logits(model);
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    error += (ours[i] - theirs[i]) * (ours[i] - theirs[i]);
    size += theirs[i] * theirs[i];
  }
  return error <= kLargestRelativeError * kLargestRelativeError * size;
}

// A GPU compiles or loads its kernels for each size on first use. A draft that was timed on such a
// pass would be judged too slow to run again.
void warm_up(LlamaModel& model) {
  Sequences sequences(model);
  for (const int size : {1, 2, 3, 4, 5, 6, 7, 8, 15, 16}) {
    const int count = std::min(size, model.limits().context);
    sequences.evaluate_last(Path(count, 0), count, [] { return false; });
    sequences.keep({});
  }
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
  if (coverage(read_header(settings.path)) < kLeastCoverage) {
    return stock("ours do not cover its weight types");
  }
  if (has_accelerator() || !llama_supports_mmap()) {
    return stock("ours cannot attach to this build of llama.cpp");
  }
  auto model = std::make_unique<LlamaModel>(settings, kernels, progress);
  // On a thread that ends, and OpenMP's workers with it (see generation.h).
  if (std::async(std::launch::async, activate_and_check, std::ref(*model)).get()) {
    return {.model = std::move(model), .why_stock = ""};
  }
  model.reset();
  return stock("ours disagreed with them in a trial");
}

} // namespace

LoadedModel load_model(const ModelSettings& settings, const kernels::KernelSet* kernels,
                       const LoadProgress& progress) {
  LoadedModel loaded = load_on_best_kernels(settings, kernels, progress);
  if (settings.is_draft && !settings.offloads.empty()) {
    std::async(std::launch::async, warm_up, std::ref(*loaded.model)).get();
  }
  return loaded;
}

} // namespace ssd::llama
