#include "platform/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace ssd {
namespace {

Pages map_pages(std::size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    throw std::bad_alloc();
  }
  return Pages(static_cast<std::byte*>(data), Unmap{bytes});
}

std::span<std::byte> pages_within(std::span<const std::byte> memory) {
  return whole_pages_of({const_cast<std::byte*>(memory.data()), memory.size()},
                        static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
}

bool replace_by_zeros(std::span<std::byte> pages) {
#ifdef __linux__
  madvise(pages.data(), pages.size(), MADV_NOHUGEPAGE);
  return madvise(pages.data(), pages.size(), MADV_DONTNEED) == 0;
#else
  return mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
#endif
}

} // namespace

void Unmap::operator()(std::byte* data) const { munmap(data, bytes); }

Pages allocate_pages(std::size_t bytes) {
  Pages pages = map_pages(bytes);
#ifdef MADV_HUGEPAGE
  madvise(pages.get(), bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

Pages allocate_sparse_pages(std::size_t bytes) {
  Pages pages = map_pages(bytes);
#ifdef MADV_NOHUGEPAGE
  madvise(pages.get(), bytes, MADV_NOHUGEPAGE);
#endif
  return pages;
}

void zero_pages(std::span<std::byte> memory) {
  const std::span<std::byte> pages = pages_within(memory);
  zero_all_but(memory, !pages.empty() && replace_by_zeros(pages) ? pages : memory.first(0));
}

bool lock_pages(const Pages& pages) { return mlock(pages.get(), pages.get_deleter().bytes) == 0; }

void release_pages(std::span<const std::byte> memory) {
  if (const std::span<std::byte> pages = pages_within(memory); !pages.empty()) {
    madvise(pages.data(), pages.size(), MADV_DONTNEED);
  }
}

} // namespace ssd
