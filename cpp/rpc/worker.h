// Both ends of llama.cpp's RPC backend, which is looked up at run time because most builds lack it.
#pragma once

#include <ggml-cpp.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "rpc/relay.h"

namespace ssd::rpc {

struct WorkerLost : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Another machine's devices. It must outlive whatever is on them. Safe for any thread.
class Worker {
public:
  // Throws std::runtime_error.
  Worker(std::string address, Socket connection);

  [[nodiscard]] const std::vector<ggml_backend_dev_t>& devices() const { return devices_; }
  [[nodiscard]] bool lost() const { return relay_.lost(); }
  // Throws WorkerLost, if what was last read from it may have been made up.
  void check() const;
  // Frees the worker for others, and ends any wait for it.
  void disconnect() { relay_.cut(); }

private:
  std::string address_;
  Relay relay_;
  std::vector<ggml_backend_dev_t> devices_;
  ggml_backend_ptr connection_; // llama.cpp would otherwise connect anew for each question
};

// Offers `devices` at "IPv4:PORT". Returns only if it fails.
void serve(const std::string& address, std::vector<ggml_backend_dev_t> devices, int threads);

} // namespace ssd::rpc
