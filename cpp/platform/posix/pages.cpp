#include "platform/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <new>

namespace ssd {

void Unmap::operator()(std::byte* data) const { munmap(data, bytes); }

Pages allocate_pages(std::size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    throw std::bad_alloc();
  }
#ifdef MADV_HUGEPAGE
  madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return Pages(static_cast<std::byte*>(data), Unmap{bytes});
}

void release_pages(std::span<const std::byte> memory) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t skipped =
      (page - reinterpret_cast<std::uintptr_t>(memory.data()) % page) % page;
  if (memory.size() >= skipped + page) {
    madvise(const_cast<std::byte*>(memory.data()) + skipped,
            (memory.size() - skipped) / page * page, MADV_DONTNEED);
  }
}

} // namespace ssd
