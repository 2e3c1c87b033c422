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
  const ModelSettings& settings;
  const LoadProgress& progress;
  std::exception_ptr error; // which llama.cpp would swallow

  static bool go_on(float share, void* watcher) {
    auto& self = *static_cast<LoadWatcher*>(watcher);
    try {
      check_workers(self.settings);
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

} // namespace

void check_workers(const ModelSettings& settings) {
  for (const Offload& offload : settings.offloads) {
    if (offload.device.worker) {
      offload.device.worker->check();
    }
  }
}

llama_model_ptr load_weights(const ModelSettings& settings, bool for_our_kernels,
                             const LoadProgress& progress) {
  initialize();
  llama_model_params params = llama_model_default_params();
  std::vector<ggml_backend_dev_t> devices;
  std::vector<float> split;
  params.n_gpu_layers = 0;
  for (const auto& [device, layers] : settings.offloads) {
    devices.push_back(device.handle);
    split.push_back(static_cast<float>(layers));
    params.n_gpu_layers += layers;
  }
  devices.push_back(nullptr); // no list at all would mean every GPU
  split.resize(std::max(split.size(), llama_max_devices()));
  params.devices = devices.data();
  params.tensor_split = split.data();
  params.load_mtp = settings.with_mtp_layers;
  const std::string experts = experts_pattern(settings.cpu_experts);
  const std::array<llama_model_tensor_buft_override, 2> overrides{
      {{.pattern = experts.c_str(), .buft = ggml_backend_cpu_buffer_type()}, {}}};
  params.tensor_buft_overrides = settings.cpu_experts > 0 ? overrides.data() : nullptr;
  if (for_our_kernels || settings.from_disk) {
    params.use_extra_bufts = false; // which would repack the weights into a copy
    params.load_mode = LLAMA_LOAD_MODE_MMAP;
    params.no_host = true;
  }
  LoadWatcher watcher{.settings = settings, .progress = progress, .error = nullptr};
  params.progress_callback_user_data = &watcher;
  params.progress_callback = LoadWatcher::go_on;

  const LogCapture log;
  const AssertionsThrow assertions;
  llama_model_ptr weights(llama_model_load_from_file(settings.path.c_str(), params));
  if (watcher.error) {
    std::rethrow_exception(watcher.error);
  }
  check_workers(settings);
  if (!weights) {
    throw std::runtime_error(log.first_error());
  }
  if ((llama_model_has_encoder(weights.get()) && !settings.target) ||
      !llama_model_has_decoder(weights.get()) || llama_model_is_diffusion(weights.get()) ||
      llama_vocab_type(llama_model_get_vocab(weights.get())) == LLAMA_VOCAB_TYPE_NONE) {
    throw std::runtime_error("it is not a model that continues text token by token");
  }
  return weights;
}

void apply_adapter(const std::string& path, llama_model& weights, llama_context& context) {
  const LogCapture log;
  const AssertionsThrow assertions;
  llama_adapter_lora* adapter = llama_adapter_lora_init(&weights, path.c_str());
  float scale = 1;
  if (adapter == nullptr || llama_set_adapters_lora(&context, &adapter, 1, &scale) != 0) {
    throw std::runtime_error("its adapter was refused: " + log.first_error());
  }
}

std::string setting(const llama_model& weights, const std::string& key) {
  std::array<char, 64> text{};
  llama_model_meta_val_str(&weights, key.c_str(), text.data(), text.size());
  return text.data();
}

double experts_used(const llama_model& weights) {
  const auto number = [&](const char* name) {
    const std::string text = setting(weights, setting(weights, "general.architecture") + name);
    return std::strtod(text.c_str(), nullptr);
  };
  const double share = number(".expert_used_count") / number(".expert_count");
  return share > 0 && share < 1 ? share : 1;
}

bool has_state(const llama_model& weights) {
  return llama_model_is_recurrent(&weights) || llama_model_is_hybrid(&weights);
}

bool uses_cpu(const llama_model& weights, const ModelSettings& settings) {
  int offloaded = 0;
  for (const Offload& offload : settings.offloads) {
    offloaded += offload.layers;
  }
  return offloaded <= llama_model_n_layer(&weights) || settings.cpu_experts > 0;
}

} // namespace ssd::llama
