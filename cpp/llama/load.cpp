#include "llama/load.h"

#include <ggml-cpp.h>

#include <array>
#include <filesystem>
#include <future>
#include <stdexcept>
#include <vector>

#include "decode/sequences.h"
#include "llama/log.h"

namespace ssd::llama {
namespace {

// llama.cpp cannot repack the rest of a model that we take, so that rest has to be small.
constexpr double kLeastCoverage = 0.8;
// Rounding activations to 8 bits leaves a few hundredths; a wrong kernel leaves about 1.
constexpr double kLargestRelativeError = 0.3;

struct WeightBytes {
  std::size_t covered = 0;
  std::size_t total = 0;
};

gguf_context_ptr read_header(const std::string& path) {
  const LogCapture log;
  gguf_context_ptr header(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
  if (!header) {
    throw std::runtime_error("its header is damaged or cut off: " + log.first_error());
  }
  return header;
}

std::vector<std::string> shard_paths(const std::string& path, const gguf_context& header) {
  const std::int64_t key = gguf_find_key(&header, "split.count");
  const bool is_split = key >= 0 && gguf_get_kv_type(&header, key) == GGUF_TYPE_UINT16;
  const int count = is_split ? gguf_get_val_u16(&header, key) : 1;
  if (count <= 1) {
    return {path};
  }
  std::vector<char> prefix(path.size() + 1);
  if (llama_split_prefix(prefix.data(), prefix.size(), path.c_str(), 0, count) <= 0) {
    throw std::runtime_error("it is a shard of a split model, but not the one named -00001-of-");
  }
  std::vector<std::string> paths;
  std::vector<char> shard(path.size() + 1);
  for (int index = 0; index < count; ++index) {
    llama_split_path(shard.data(), shard.size(), prefix.data(), index, count);
    if (!std::filesystem::exists(paths.emplace_back(shard.data()))) {
      throw std::runtime_error("its shard " + paths.back() + " is missing");
    }
  }
  return paths;
}

void weigh_shard(const std::string& path, const gguf_context& header, WeightBytes& bytes) {
  std::size_t needed = 0;
  for (std::int64_t tensor = 0; tensor < gguf_get_n_tensors(&header); ++tensor) {
    const std::size_t size = gguf_get_tensor_size(&header, tensor);
    needed = std::max(needed, gguf_get_data_offset(&header) +
                                  gguf_get_tensor_offset(&header, tensor) + size);
    const std::int64_t* shape = gguf_get_tensor_ne(&header, tensor);
    const bool covered =
        shape[2] == 1 && kernels::weight_type(gguf_get_tensor_type(&header, tensor));
    bytes.covered += covered ? size : 0;
    bytes.total += shape[1] > 1 ? size : 0;
  }
  if (const auto present = std::filesystem::file_size(path); present < needed) {
    throw std::runtime_error("it is cut off, with " + std::to_string(present) + " of its " +
                             std::to_string(needed) + " bytes");
  }
}

double coverage(const std::string& path) {
  const gguf_context_ptr first = read_header(path);
  WeightBytes bytes;
  for (const std::string& shard : shard_paths(path, *first)) {
    weigh_shard(shard, shard == path ? *first : *read_header(shard), bytes);
  }
  return static_cast<double>(bytes.covered) /
         static_cast<double>(std::max<std::size_t>(1, bytes.total));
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

} // namespace

LoadedModel load_model(const ModelSettings& settings, const kernels::KernelSet* kernels) {
  initialize();
  const double covered = coverage(settings.path);
  const auto stock = [&](const char* why) {
    return LoadedModel{.model = std::make_unique<LlamaModel>(settings, nullptr), .why_stock = why};
  };
  if (kernels == nullptr) {
    return stock("");
  }
  if (covered < kLeastCoverage) {
    return stock("ours do not cover its weight types");
  }
  if (has_accelerator() || !llama_supports_mmap()) {
    return stock("ours cannot attach to this build of llama.cpp");
  }
  auto model = std::make_unique<LlamaModel>(settings, kernels);
  // On a thread that ends, and OpenMP's workers with it (see generation.h).
  if (std::async(std::launch::async, activate_and_check, std::ref(*model)).get()) {
    return {.model = std::move(model), .why_stock = ""};
  }
  model.reset();
  return stock("ours disagreed with them in a trial");
}

} // namespace ssd::llama
