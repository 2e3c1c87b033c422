// Memory by the page.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace ssd {

inline constexpr std::size_t kCacheLineBytes = 64;

inline std::size_t whole_lines(std::size_t bytes) {
  return (bytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
}

inline std::span<std::byte> whole_pages_of(std::span<std::byte> memory, std::size_t page) {
  const std::size_t skipped = std::min(
      memory.size(), (page - reinterpret_cast<std::uintptr_t>(memory.data()) % page) % page);
  return memory.subspan(skipped, (memory.size() - skipped) / page * page);
}

inline void zero_all_but(std::span<std::byte> memory, std::span<std::byte> part) {
  std::fill(memory.data(), part.data(), std::byte{});
  std::fill(part.data() + part.size(), memory.data() + memory.size(), std::byte{});
}

struct Unmap {
  std::size_t bytes;
  void operator()(std::byte* data) const;
};
using Pages = std::unique_ptr<std::byte, Unmap>;

// Zeroed memory, in huge pages where the system gives them. Throws std::bad_alloc.
Pages allocate_pages(std::size_t bytes);
// Zeroed memory of which only the small pages that are written take room. Throws std::bad_alloc.
Pages allocate_sparse_pages(std::size_t bytes);
// Sets memory to zero, and leaves its whole pages as allocate_sparse_pages() would. It must not be
// part of a mapped file.
void zero_pages(std::span<std::byte> memory);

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

// Keeps them out of the swap until they are freed. Returns false if the system refuses.
bool lock_pages(const Pages& pages);

// Gives memory back to the system. It stays usable, at the price of a page fault: a mapped file is
// then read again, and other memory may have lost its contents.
void release_pages(std::span<const std::byte> memory);

} // namespace ssd
