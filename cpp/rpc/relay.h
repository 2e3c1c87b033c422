// Stands between llama.cpp's RPC client and a worker.
//
// That client aborts the process when a connection fails, and waits for ever for a busy worker. So
// it talks to us, on a local port. Once the worker is lost we answer in its place, with zeros,
// until the pass is over and its caller can be told.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "platform/socket.h"
#include "rpc/sent_graphs.h"

namespace ssd::rpc {

// Safe for any thread.
class Relay {
public:
  // Greets the worker, which is then ours alone. Throws std::runtime_error.
  explicit Relay(Socket worker);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  [[nodiscard]] int port() const { return port_; }
  // Call while the last client is connected.
  void stop_listening();

  // It becomes true before the client gets any reply that we made up.
  [[nodiscard]] bool lost() const { return lost_; }
  void cut();

private:
  void greet();
  void serve();
  bool pass_request(const Socket& client);
  bool pass_graph(const Socket& client, std::uint64_t size);
  bool pass_reply(const Socket& client, std::uint8_t command, std::uint64_t size);

  Socket worker_;
  std::optional<Socket> listener_;
  int port_;
  std::array<std::byte, 36> greeting_{};
  std::vector<std::byte> buffer_;
  SentGraphs graphs_;
  std::atomic<bool> listening_{true};
  std::atomic<bool> lost_{false};
  std::thread thread_;
};

} // namespace ssd::rpc
