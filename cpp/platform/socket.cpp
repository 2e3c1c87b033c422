#include "platform/socket.h"

#ifdef _WIN32
#include "platform/windows/sockets.h"
#else
#include "platform/posix/sockets.h"
#endif

namespace ssd {
namespace {

sockets::Handle handle(Socket::Descriptor descriptor) {
  return static_cast<sockets::Handle>(descriptor);
}

void set_option(sockets::Handle socket, int level, int name, const auto& value) {
  setsockopt(socket, level, name, reinterpret_cast<const char*>(&value), sizeof value);
}

template <class Byte, class Move> bool move_all(std::span<Byte> bytes, Move move) {
  while (!bytes.empty()) {
    if (const auto moved = move(bytes.data(), static_cast<sockets::Size>(bytes.size()));
        moved > 0) {
      bytes = bytes.subspan(moved);
    } else if (moved == 0 || sockets::last_error() != std::errc::interrupted) {
      return false;
    }
  }
  return true;
}

} // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) {
    sockets::close(handle(descriptor_));
  }
}

Socket Socket::listen_locally() {
  const sockets::Handle opened = sockets::open();
  Socket listener(static_cast<Descriptor>(opened));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (listener.descriptor_ < 0 ||
      bind(opened, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(opened, 1) != 0) {
    throw std::system_error(sockets::last_error(), "no local port could be opened");
  }
  return listener;
}

int Socket::port() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(handle(descriptor_), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

std::optional<Socket> Socket::accept(std::chrono::milliseconds patience) const {
  pollfd waiting{.fd = handle(descriptor_), .events = POLLIN, .revents = 0};
  if (sockets::wait(waiting, static_cast<int>(patience.count())) <= 0) {
    return std::nullopt;
  }
  const sockets::Handle opened = ::accept(handle(descriptor_), nullptr, nullptr);
  Socket accepted(static_cast<Descriptor>(opened));
  if (accepted.descriptor_ < 0) {
    return std::nullopt;
  }
  set_option(opened, IPPROTO_TCP, TCP_NODELAY, 1);
  sockets::hide_from_children(opened);
  return accepted;
}

void Socket::set_patience(std::chrono::seconds patience) const {
  for (const int direction : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    set_option(handle(descriptor_), SOL_SOCKET, direction, sockets::timeout(patience));
  }
}

bool Socket::read(std::span<std::byte> bytes) const {
  return move_all(bytes, [&](std::byte* data, sockets::Size size) {
    return recv(handle(descriptor_), reinterpret_cast<char*>(data), size, 0);
  });
}

bool Socket::write(std::span<const std::byte> bytes) const {
  return move_all(bytes, [&](const std::byte* data, sockets::Size size) {
    return send(handle(descriptor_), reinterpret_cast<const char*>(data), size,
                sockets::kSendFlags);
  });
}

void Socket::cut() const { sockets::cut(handle(descriptor_)); }

} // namespace ssd
