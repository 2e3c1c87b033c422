// What we need to know of llama.cpp's RPC protocol. A request is a command's byte, a size and a
// body. A reply, where there is one, lacks the byte.
#pragma once

#include <ggml-rpc.h>

#include <cstdint>
#include <cstring>
#include <span>

namespace ssd::rpc {

static_assert(RPC_PROTO_MAJOR_VERSION == 10 && RPC_PROTO_MINOR_VERSION == 0);
inline constexpr std::size_t kWord = sizeof(std::uint64_t);
inline constexpr std::size_t kHeader = 1 + kWord;

enum Command : std::uint8_t {
  kAllocate = 0,
  kAlignment = 1,
  kLargestBuffer = 2,
  kBaseAddress = 3,
  kFree = 4,
  kSetByHash = 7,
  kGetTensor = 8,
  kCopyTensor = 9,
  kCompute = 10,
  kDeviceMemory = 11,
  kAllocationSize = 13,
  kHello = 14,
  kDeviceCount = 15,
  kRecompute = 16,
  kGetRows = 19,
  kJoinPeers = 20
};

inline std::uint64_t word_at(std::span<const std::byte> bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.data(), kWord);
  return word;
}

inline void put_word(std::span<std::byte> bytes, std::uint64_t word) {
  std::memcpy(bytes.data(), &word, kWord);
}

} // namespace ssd::rpc
