#include "llama/devices.h"

#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "llama/log.h"
#include "platform/machine.h"

namespace ssd::bindings {
namespace {

using llama::Device;

// Asking a GPU this opens it.
ggml_backend_dev_props properties(const Device& device) {
  ggml_backend_dev_props found{};
  ggml_backend_dev_get_props(device.handle, &found);
  if (device.worker) {
    device.worker->check();
  }
  return found;
}

void serve(const std::string& address, const std::vector<Device>& devices, int threads) {
  std::vector<ggml_backend_dev_t> handles(devices.size());
  std::ranges::transform(devices, handles.begin(), &Device::handle);
  rpc::serve(address, handles, threads);
}

} // namespace

void bind_devices(py::module_& module) {
  py::enum_<enum ggml_backend_dev_type>(module, "DeviceKind")
      .value("cpu", GGML_BACKEND_DEVICE_TYPE_CPU)
      .value("gpu", GGML_BACKEND_DEVICE_TYPE_GPU)
      .value("integrated", GGML_BACKEND_DEVICE_TYPE_IGPU)
      .value("accelerator", GGML_BACKEND_DEVICE_TYPE_ACCEL);
  py::class_<ggml_backend_dev_props>(module, "DeviceProperties")
      .def_readonly("description", &ggml_backend_dev_props::description)
      .def_readonly("bus_id", &ggml_backend_dev_props::device_id)
      .def_readonly("free", &ggml_backend_dev_props::memory_free)
      .def_readonly("total", &ggml_backend_dev_props::memory_total);
  py::class_<Device>(module, "Device")
      .def_property_readonly("name",
                             [](const Device& self) { return ggml_backend_dev_name(self.handle); })
      .def_property_readonly("kind",
                             [](const Device& self) { return ggml_backend_dev_type(self.handle); })
      .def("properties", properties, WithoutGil());

  py::class_<rpc::Worker, std::shared_ptr<rpc::Worker>>(module, "Worker")
      .def(py::init([](std::string address, Socket::Descriptor descriptor) {
             const ReleasedGil without_gil;
             llama::initialize();
             return std::make_shared<rpc::Worker>(std::move(address), Socket(descriptor));
           }),
           "address"_a, "descriptor"_a)
      .def("devices", llama::devices_of)
      .def("disconnect", &rpc::Worker::disconnect);

  py::class_<ProcessorCore>(module, "ProcessorCore")
      .def_readonly("cpus", &ProcessorCore::cpus)
      .def_readonly("rank", &ProcessorCore::rank);
  module.def("processor_cores", processor_cores);
  module.def("available_memory", available_memory);
  module.def("backends", llama::backends);
  module.def("local_devices", llama::local_devices);
  module.def("serve", serve, "address"_a, "devices"_a, "threads"_a, WithoutGil());
}

} // namespace ssd::bindings
