#include "kernels/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <new>

namespace ssd::kernels {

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

void release_file_pages(std::span<const std::byte> mapped) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t skipped =
      (page - reinterpret_cast<std::uintptr_t>(mapped.data()) % page) % page;
  if (mapped.size() >= skipped + page) {
    madvise(const_cast<std::byte*>(mapped.data()) + skipped,
            (mapped.size() - skipped) / page * page, MADV_DONTNEED);
  }
}

} // namespace ssd::kernels
