#include "platform/pages.h"

#include <windows.h>

#include <new>

namespace ssd {

void Unmap::operator()(std::byte* data) const { VirtualFree(data, 0, MEM_RELEASE); }

// Large pages need a privilege that ordinary accounts lack.
Pages allocate_pages(std::size_t bytes) {
  void* data = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (data == nullptr) {
    throw std::bad_alloc();
  }
  return Pages(static_cast<std::byte*>(data), Unmap{bytes});
}

Pages allocate_sparse_pages(std::size_t bytes) { return allocate_pages(bytes); }

void zero_pages(std::span<std::byte> memory) {
  constexpr std::size_t kPageBytes = 4096;
  const std::span<std::byte> pages = whole_pages_of(memory, kPageBytes);
  if (pages.empty() || VirtualFree(pages.data(), pages.size(), MEM_DECOMMIT) == 0) {
    zero_all_but(memory, memory.first(0));
  } else if (VirtualAlloc(pages.data(), pages.size(), MEM_COMMIT, PAGE_READWRITE) != nullptr) {
    zero_all_but(memory, pages);
  } else {
    throw std::bad_alloc();
  }
}

// Unlocking pages that were never locked takes them out of the working set.
// A process may lock only as much as its least working set.
bool lock_pages(const Pages& pages) {
  const std::size_t bytes = pages.get_deleter().bytes;
  SIZE_T least = 0;
  SIZE_T most = 0;
  return GetProcessWorkingSetSize(GetCurrentProcess(), &least, &most) != 0 &&
         SetProcessWorkingSetSize(GetCurrentProcess(), least + bytes, most + bytes) != 0 &&
         VirtualLock(pages.get(), bytes) != 0;
}

void release_pages(std::span<const std::byte> memory) {
  VirtualUnlock(const_cast<std::byte*>(memory.data()), memory.size());
}

} // namespace ssd
