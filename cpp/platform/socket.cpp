#include "platform/socket.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace ssd {
namespace {

template <class Byte, class Move> bool move_all(std::span<Byte> bytes, Move move) {
  while (!bytes.empty()) {
    if (const ssize_t moved = move(bytes); moved > 0) {
      bytes = bytes.subspan(moved);
    } else if (moved == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

} // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

Socket Socket::listen_locally() {
  Socket listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (listener.descriptor_ < 0 ||
      bind(listener.descriptor_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.descriptor_, 1) != 0) {
    throw std::system_error(errno, std::generic_category(), "no local port could be opened");
  }
  return listener;
}

int Socket::port() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

std::optional<Socket> Socket::accept(std::chrono::milliseconds patience) const {
  pollfd waiting{.fd = descriptor_, .events = POLLIN, .revents = 0};
  if (poll(&waiting, 1, static_cast<int>(patience.count())) <= 0) {
    return std::nullopt;
  }
  const int accepted = ::accept(descriptor_, nullptr, nullptr);
  if (accepted < 0) {
    return std::nullopt;
  }
  const int on = 1;
  setsockopt(accepted, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  fcntl(accepted, F_SETFD, FD_CLOEXEC);
  return Socket(accepted);
}

void Socket::set_patience(std::chrono::seconds patience) const {
  const timeval limit{.tv_sec = patience.count(), .tv_usec = 0};
  for (const int direction : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(descriptor_, SOL_SOCKET, direction, &limit, sizeof limit);
  }
}

bool Socket::read(std::span<std::byte> bytes) const {
  return move_all(bytes, [&](auto rest) { return recv(descriptor_, rest.data(), rest.size(), 0); });
}

bool Socket::write(std::span<const std::byte> bytes) const {
  return move_all(
      bytes, [&](auto rest) { return send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL); });
}

void Socket::cut() const { shutdown(descriptor_, SHUT_RDWR); }

} // namespace ssd
