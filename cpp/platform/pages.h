// Memory by the page.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace ssd {

inline constexpr std::size_t kCacheLineBytes = 64;

inline std::size_t whole_lines(std::size_t bytes) {
  return (bytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
}

struct Unmap {
  std::size_t bytes;
  void operator()(std::byte* data) const;
};
using Pages = std::unique_ptr<std::byte, Unmap>;

// Zeroed memory, in huge pages where the system gives them. Throws std::bad_alloc.
Pages allocate_pages(std::size_t bytes);

// Working memory that grows on demand and does not keep its contents when it does.
class Scratch {
public:
  void reserve(std::size_t bytes) {
    if (bytes > pages_.get_deleter().bytes) {
      pages_ = allocate_pages(2 * bytes);
    }
  }
  [[nodiscard]] std::byte* data() const { return pages_.get(); }

private:
  Pages pages_{nullptr, Unmap{0}};
};

// Gives memory back to the system. It stays usable, at the price of a page fault: a mapped file is
// then read again, and other memory may have lost its contents.
void release_pages(std::span<const std::byte> memory);

} // namespace ssd
