#include "platform/deep_stack.h"

#include <pthread.h>
#include <sys/mman.h>

#include <future>
#include <memory>
#include <new>

namespace ssd {

// std::thread cannot be given a stack.
void run_on_deep_stack(std::size_t bytes, std::function<void()> work) {
  constexpr std::size_t kUnit = std::size_t{1} << 20;
  const std::size_t size = (bytes / kUnit + 2) * kUnit;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    throw std::bad_alloc();
  }
  const auto unmap = [size](void* start) { munmap(start, size); };
  const std::unique_ptr<void, decltype(unmap)> stack(memory, unmap);

  using Task = std::packaged_task<void()>;
  Task task(std::move(work));
  std::future<void> done = task.get_future();
  const auto run = [](void* given) -> void* {
    (*static_cast<Task*>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack.get(), size);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, run, &task) == 0;
  pthread_attr_destroy(&attributes);
  if (!started) {
    throw std::bad_alloc();
  }
  pthread_join(thread, nullptr);
  done.get();
}

} // namespace ssd
