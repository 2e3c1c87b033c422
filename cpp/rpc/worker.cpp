#include "rpc/worker.h"

#include <ggml-rpc.h>

#include <atomic>

namespace ssd::rpc {
namespace {

template <class Function> Function* entry_point(const char* name) {
  ggml_backend_reg_t backend = ggml_backend_reg_by_name("RPC");
  if (backend == nullptr) {
    throw std::runtime_error("llama.cpp was built without RPC");
  }
  return reinterpret_cast<Function*>(ggml_backend_reg_get_proc_address(backend, name));
}

// llama.cpp remembers each spelling of an address for good, and ignores what follows the port.
std::string unused_spelling(int port) {
  static std::atomic<int> count{0};
  return "127.0.0.1:" + std::to_string(port) + "#" + std::to_string(count++);
}

} // namespace

Worker::Worker(std::string address, Socket connection)
    : address_(std::move(address)), relay_(std::move(connection)) {
  ggml_backend_reg_t server = entry_point<decltype(ggml_backend_rpc_add_server)>(
      "ggml_backend_rpc_add_server")(unused_spelling(relay_.port()).c_str());
  if (server != nullptr) {
    connection_.reset(ggml_backend_dev_init(ggml_backend_reg_dev_get(server, 0), nullptr));
  }
  if (!connection_) {
    throw std::runtime_error("it offers no device");
  }
  relay_.stop_listening();
  for (std::size_t index = 0; index < ggml_backend_reg_dev_count(server); ++index) {
    // The answers about buffers are kept, so they must not be made up later.
    ggml_backend_dev_buffer_type(devices_.emplace_back(ggml_backend_reg_dev_get(server, index)));
  }
  check();
}

void Worker::check() const {
  if (lost()) {
    throw WorkerLost("the worker at " + address_ + " was lost");
  }
}

void serve(const std::string& address, std::vector<ggml_backend_dev_t> devices, int threads) {
  entry_point<decltype(ggml_backend_rpc_start_server)>("ggml_backend_rpc_start_server")(
      address.c_str(), nullptr, threads, devices.size(), devices.data());
}

} // namespace ssd::rpc
