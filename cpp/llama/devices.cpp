#include "llama/devices.h"

#include "llama/log.h"

namespace ssd::llama {

std::vector<Device> local_devices() {
  initialize();
  std::vector<Device> devices(ggml_backend_dev_count());
  for (std::size_t index = 0; index < devices.size(); ++index) {
    devices[index].handle = ggml_backend_dev_get(index);
  }
  return devices;
}

std::vector<Device> devices_of(const std::shared_ptr<rpc::Worker>& worker) {
  std::vector<Device> devices;
  devices.reserve(worker->devices().size());
  for (ggml_backend_dev_t handle : worker->devices()) {
    devices.push_back({handle, worker});
  }
  return devices;
}

std::map<std::string, std::vector<std::string>> backends() {
  initialize();
  std::map<std::string, std::vector<std::string>> found;
  for (std::size_t index = 0; index < ggml_backend_reg_count(); ++index) {
    ggml_backend_reg_t backend = ggml_backend_reg_get(index);
    std::vector<std::string>& names = found[ggml_backend_reg_name(backend)];
    if (const auto list = reinterpret_cast<ggml_backend_get_features_t>(
            ggml_backend_reg_get_proc_address(backend, "ggml_backend_get_features"))) {
      for (const ggml_backend_feature* feature = list(backend); feature->name != nullptr;
           ++feature) {
        names.emplace_back(feature->name);
      }
    }
  }
  return found;
}

} // namespace ssd::llama
