// A blocking TCP socket.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

namespace ssd {

class Socket {
public:
  using Descriptor = std::intptr_t; // negative for none

  explicit Socket(Descriptor descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();

  // On a free port of the loopback address. Throws std::system_error.
  static Socket listen_locally();
  [[nodiscard]] int port() const;
  [[nodiscard]] std::optional<Socket> accept(std::chrono::milliseconds patience) const;

  // The longest that a read or a write may go without progress.
  void set_patience(std::chrono::seconds patience) const;
  // Both move all of the bytes, or return false.
  [[nodiscard]] bool read(std::span<std::byte> bytes) const;
  [[nodiscard]] bool write(std::span<const std::byte> bytes) const;
  // Fails every read and write, those in progress too. Safe for any thread.
  void cut() const;

private:
  Descriptor descriptor_;
};

} // namespace ssd
