// The parts of the system's sockets that differ from Windows's.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>

namespace ssd::sockets {

using Handle = int;
using Size = std::size_t;
inline constexpr int kSendFlags = MSG_NOSIGNAL;

inline Handle open() { return socket(AF_INET, SOCK_STREAM, 0); }
inline void close(Handle socket) { ::close(socket); }
inline void cut(Handle socket) { shutdown(socket, SHUT_RDWR); }
inline void hide_from_children(Handle socket) { fcntl(socket, F_SETFD, FD_CLOEXEC); }
inline int wait(pollfd& wanted, int milliseconds) { return poll(&wanted, 1, milliseconds); }
inline timeval timeout(std::chrono::seconds time) { return {.tv_sec = time.count(), .tv_usec = 0}; }
inline std::error_code last_error() { return {errno, std::generic_category()}; }

} // namespace ssd::sockets
