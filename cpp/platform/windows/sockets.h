// The parts of Winsock that differ from other systems' sockets.
#pragma once

#include <winsock2.h>
#include <ws2tcpip.h>

#include <chrono>
#include <system_error>

namespace ssd::sockets {

using Handle = SOCKET;
using Size = int;
inline constexpr int kSendFlags = 0;

inline Handle open() {
  [[maybe_unused]] static const int started = [] {
    WSADATA details;
    return WSAStartup(MAKEWORD(2, 2), &details);
  }();
  return socket(AF_INET, SOCK_STREAM, 0);
}
inline void close(Handle socket) { closesocket(socket); }
// A shutdown alone does not end a read that is waiting.
inline void cut(Handle socket) {
  shutdown(socket, SD_BOTH);
  CancelIoEx(reinterpret_cast<HANDLE>(socket), nullptr);
}
inline void hide_from_children(Handle socket) {
  SetHandleInformation(reinterpret_cast<HANDLE>(socket), HANDLE_FLAG_INHERIT, 0);
}
inline int wait(pollfd& wanted, int milliseconds) { return WSAPoll(&wanted, 1, milliseconds); }
inline DWORD timeout(std::chrono::milliseconds time) { return static_cast<DWORD>(time.count()); }
inline std::error_code last_error() { return {WSAGetLastError(), std::system_category()}; }

} // namespace ssd::sockets
