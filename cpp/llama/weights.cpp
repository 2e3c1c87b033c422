#include "llama/weights.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>

#include "llama/aborts.h"
#include "llama/log.h"

namespace ssd::llama {
namespace {

struct LoadWatcher {
  const Weights& weights;
  const LoadProgress& progress;
  std::exception_ptr error; // It is kept here, because llama.cpp would swallow it.

  static bool go_on(float share, void* watcher) {
    auto& self = *static_cast<LoadWatcher*>(watcher);
    try {
      self.weights.check_workers();
      if (self.progress) {
        self.progress(share);
      }
    } catch (...) {
      self.error = std::current_exception();
    }
    return !self.error;
  }
};

std::string experts_pattern(int layers) {
  std::string numbers = "0";
  for (int layer = 1; layer < layers; ++layer) {
    numbers.append("|").append(std::to_string(layer));
  }
  return "^blk\\.(" + numbers + ")\\.ffn_[a-z_]+exps";
}

// Reading the vocabulary would take most of the time, and only its size matters.
llama_model_ptr load_shapes(const Header& header, bool with_mtp_layers) {
  const gguf_context* metadata = header.metadata.get();
  const LogCapture log;
  const AssertionsThrow assertions;
  const std::string architecture =
      gguf_get_val_str(metadata, gguf_find_key(metadata, "general.architecture"));
  std::array<llama_model_kv_override, 3> overrides{
      {{.tag = LLAMA_KV_OVERRIDE_TYPE_STR, .key = "tokenizer.ggml.model", .val_str = "none"},
       {.tag = LLAMA_KV_OVERRIDE_TYPE_INT,
        .key = {},
        .val_i64 = static_cast<std::int64_t>(
            gguf_get_arr_n(metadata, gguf_find_key(metadata, "tokenizer.ggml.tokens")))}}};
  (architecture + ".vocab_size").copy(overrides[1].key, sizeof overrides[1].key - 1);
  std::array<ggml_backend_dev_t, 1> no_devices{};

  llama_model_params params = llama_model_default_params();
  params.devices = no_devices.data();
  params.kv_overrides = overrides.data();
  params.load_mode = LLAMA_LOAD_MODE_NONE;
  params.use_extra_bufts = false;
  params.no_alloc = true;
  params.load_mtp = with_mtp_layers;
  llama_model_ptr shapes(llama_model_load_from_file(header.path.c_str(), params));
  if (!shapes) {
    throw std::runtime_error(log.first_error());
  }
  return shapes;
}

} // namespace

Weights::Weights(const Header& header, bool offloaded, bool with_mtp_layers)
    : model_(load_shapes(header, with_mtp_layers)), vocabulary_(*model_) {
  if (offloaded) {
    settings_.offloads.push_back({.device = {}, .layers = 1 + llama_model_n_layer(handle())});
  }
}

Weights::Weights(WeightsSettings settings, bool for_our_kernels, const LoadProgress& progress)
    : settings_(std::move(settings)), model_(load(for_our_kernels, progress)),
      vocabulary_(*model_) {}

llama_model_ptr Weights::load(bool for_our_kernels, const LoadProgress& progress) const {
  initialize();
  llama_model_params params = llama_model_default_params();
  std::vector<ggml_backend_dev_t> devices;
  std::vector<float> split;
  params.n_gpu_layers = 0;
  for (const auto& [device, layers] : settings_.offloads) {
    devices.push_back(device.handle);
    split.push_back(static_cast<float>(layers));
    params.n_gpu_layers += layers;
  }
  devices.push_back(nullptr); // Without a list, llama.cpp would take every GPU.
  split.resize(std::max(split.size(), llama_max_devices()));
  params.devices = devices.data();
  params.tensor_split = split.data();
  params.load_mtp = settings_.with_mtp_layers;
  const std::string experts = experts_pattern(settings_.cpu_experts);
  const std::array<llama_model_tensor_buft_override, 2> overrides{
      {{.pattern = experts.c_str(), .buft = ggml_backend_cpu_buffer_type()}, {}}};
  params.tensor_buft_overrides = settings_.cpu_experts > 0 ? overrides.data() : nullptr;
  const std::array<llama_model_kv_override, 2> with_accents{
      {{.tag = LLAMA_KV_OVERRIDE_TYPE_BOOL,
        .key = "tokenizer.ggml.normalizer.strip_accents",
        .val_bool = false},
       {}}};
  params.kv_overrides = settings_.keeps_accents ? with_accents.data() : nullptr;
  if (for_our_kernels || settings_.from_disk) {
    params.use_extra_bufts = false; // Those buffers would repack the weights into a copy.
    params.load_mode = LLAMA_LOAD_MODE_MMAP;
    params.no_host = true;
  }
  if (settings_.is_locked && !for_our_kernels) {
    params.load_mode = LLAMA_LOAD_MODE_MMAP_MLOCK;
  }
  LoadWatcher watcher{.weights = *this, .progress = progress, .error = nullptr};
  params.progress_callback_user_data = &watcher;
  params.progress_callback = LoadWatcher::go_on;

  const LogCapture log;
  const AssertionsThrow assertions;
  llama_model_ptr weights(llama_model_load_from_file(settings_.path.c_str(), params));
  if (watcher.error) {
    std::rethrow_exception(watcher.error);
  }
  check_workers();
  if (!weights) {
    throw std::runtime_error(log.first_error());
  }
  if (llama_vocab_type(llama_model_get_vocab(weights.get())) == LLAMA_VOCAB_TYPE_NONE) {
    throw std::runtime_error("it has no vocabulary");
  }
  return weights;
}

void Weights::check_workers() const {
  for (const Offload& offload : settings_.offloads) {
    if (offload.device.worker) {
      offload.device.worker->check();
    }
  }
}

std::string Weights::setting(const std::string& key) const {
  std::array<char, 64> text{};
  llama_model_meta_val_str(handle(), key.c_str(), text.data(), text.size());
  return text.data();
}

std::map<std::string, std::string> Weights::metadata() const {
  const auto read = [&](auto function, int index) {
    std::string text(function(handle(), index, nullptr, 0), '\0');
    function(handle(), index, text.data(), text.size() + 1);
    return text;
  };
  std::map<std::string, std::string> values;
  for (int index = 0; index < llama_model_meta_count(handle()); ++index) {
    values[read(llama_model_meta_key_by_index, index)] =
        read(llama_model_meta_val_str_by_index, index);
  }
  return values;
}

double Weights::experts_used() const {
  const auto number = [&](const char* name) {
    return std::strtod(setting(architecture() + name).c_str(), nullptr);
  };
  const double share = number(".expert_used_count") / number(".expert_count");
  return share > 0 && share < 1 ? share : 1;
}

bool Weights::has_recurrent_layers() const {
  return llama_model_is_recurrent(handle()) || llama_model_is_hybrid(handle());
}

bool Weights::uses_cpu() const {
  int offloaded = 0;
  for (const Offload& offload : settings_.offloads) {
    offloaded += offload.layers;
  }
  return offloaded <= llama_model_n_layer(handle()) || settings_.cpu_experts > 0;
}

} // namespace ssd::llama
