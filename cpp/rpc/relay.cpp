#include "rpc/relay.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "rpc/protocol.h"

namespace ssd::rpc {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kHelloBody = 24; // zeros in it decline RDMA, which would go around us
constexpr std::size_t kChunk = std::size_t{256} << 10;
constexpr std::size_t kLargestGraph = std::size_t{1} << 30;
constexpr std::uint64_t kStandInAddress = std::uint64_t{1} << 40; // null would abort
constexpr auto kGreetingPatience = 5s;
constexpr auto kPassPatience = 600s; // a large model may read a batch on a slow CPU

std::optional<std::uint64_t> reply_size(std::uint8_t command, std::span<const std::byte> body) {
  switch (command) {
  case kSetByHash:
  case kCopyTensor:
  case kJoinPeers:
    return 1;
  case kDeviceCount:
    return sizeof(std::uint32_t);
  case kAlignment:
  case kLargestBuffer:
  case kBaseAddress:
  case kAllocationSize:
    return kWord;
  case kAllocate:
  case kDeviceMemory:
    return 2 * kWord;
  case kGetTensor:
    return word_at(body.last(kWord));
  case kGetRows: // it ends with a row's size, their number and their stride
    return word_at(body.last(3 * kWord)) * word_at(body.last(2 * kWord));
  default:
    return std::nullopt;
  }
}

} // namespace

Relay::Relay(Socket worker)
    : worker_(std::move(worker)), listener_(Socket::listen_locally()), port_(listener_->port()),
      buffer_(kHeader + kChunk) {
  greet();
  thread_ = std::thread(&Relay::serve, this);
}

Relay::~Relay() {
  listening_ = false;
  cut();
  thread_.join();
}

void Relay::stop_listening() {
  listening_ = false;
  listener_.reset();
}

void Relay::cut() {
  lost_ = true;
  worker_.cut();
}

void Relay::greet() {
  std::array<std::byte, kHeader + kHelloBody> hello{std::byte{kHello}};
  put_word(std::span(hello).subspan(1), kHelloBody);
  worker_.set_patience(kGreetingPatience);
  if (!worker_.write(hello) || !worker_.read(greeting_)) {
    throw std::runtime_error("it did not answer; a worker serves one engine at a time");
  }
  if (word_at(greeting_) != greeting_.size() - kWord) {
    throw std::runtime_error("what answers there is not a worker");
  }
  const int major = std::to_integer<int>(greeting_[kWord]);
  const int minor = std::to_integer<int>(greeting_[kWord + 1]);
  if (major != RPC_PROTO_MAJOR_VERSION || minor > RPC_PROTO_MINOR_VERSION) {
    throw std::runtime_error("it runs another version of llama.cpp, with protocol " +
                             std::to_string(major) + "." + std::to_string(minor));
  }
  std::ranges::fill(std::span(greeting_).last(kHelloBody), std::byte{});
  worker_.set_patience(kPassPatience);
}

void Relay::serve() {
  while (listening_ && listener_) {
    if (const std::optional<Socket> client = listener_->accept(50ms)) {
      while (pass_request(*client)) {
      }
    }
  }
}

// False when the client has gone.
bool Relay::pass_request(const Socket& client) {
  const std::span all(buffer_);
  if (!client.read(all.first(kHeader))) {
    return false;
  }
  const auto command = std::to_integer<std::uint8_t>(all.front());
  std::uint64_t left = word_at(all.subspan(1));
  if (command == kCompute || command == kRecompute) {
    return pass_graph(client, left);
  }
  if (command == kFree) {
    graphs_.note_free();
  }
  std::span<std::byte> body;
  for (std::size_t header = kHeader; header + left > 0; header = 0) {
    body = all.subspan(header, std::min<std::uint64_t>(left, kChunk));
    left -= body.size();
    if (!client.read(body)) {
      return false;
    }
    if (command != kHello && !worker_.write(all.first(header + body.size()))) {
      cut();
    }
  }
  if (command == kHello) {
    return client.write(greeting_);
  }
  const std::optional<std::uint64_t> size = reply_size(command, body);
  return !size || pass_reply(client, command, *size);
}

// The request's header has been read into the buffer.
bool Relay::pass_graph(const Socket& client, std::uint64_t size) {
  if (size > kLargestGraph) {
    return false;
  }
  buffer_.resize(std::max<std::size_t>(buffer_.size(), kHeader + size));
  const std::span request = std::span(buffer_).first(kHeader + size);
  if (!client.read(request.subspan(kHeader))) {
    return false;
  }
  if (!worker_.write(graphs_.translate(request))) {
    cut();
  }
  return true;
}

bool Relay::pass_reply(const Socket& client, std::uint8_t command, std::uint64_t size) {
  for (std::uint64_t done = 0; done < kWord + size;) {
    const auto part =
        std::span(buffer_).first(std::min<std::uint64_t>(kWord + size - done, kChunk));
    if (lost_ || !worker_.read(part) || (done == 0 && word_at(part) != size)) {
      cut();
      std::ranges::fill(part, std::byte{});
      if (done == 0) {
        put_word(part, size);
      }
      if (command == kBaseAddress) {
        put_word(part.subspan(kWord), kStandInAddress);
      }
    }
    if (!client.write(part)) {
      return false;
    }
    done += part.size();
  }
  return true;
}

} // namespace ssd::rpc
