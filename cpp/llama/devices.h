// What llama.cpp was built with, and what it can compute on.
#pragma once

#include <ggml-backend.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "rpc/worker.h"

namespace ssd::llama {

struct Device {
  ggml_backend_dev_t handle;
  std::shared_ptr<rpc::Worker> worker; // null on this machine
};

// The CPU is among them.
std::vector<Device> local_devices();
std::vector<Device> devices_of(const std::shared_ptr<rpc::Worker>& worker);

// One that the CPU backend offers by name, so that we need not link to it.
template <class Pointer> Pointer cpu_function(const char* name) {
  return reinterpret_cast<Pointer>(
      ggml_backend_reg_get_proc_address(ggml_backend_reg_by_name("CPU"), name));
}

// Each backend's name, with the features that it was compiled for.
std::map<std::string, std::vector<std::string>> backends();

} // namespace ssd::llama
