#include "platform/deep_stack.h"

#include <windows.h>

#include <future>
#include <memory>
#include <new>

namespace ssd {

void run_on_deep_stack(std::size_t bytes, std::function<void()> work) {
  constexpr std::size_t kMargin = std::size_t{2} << 20;
  using Task = std::packaged_task<void()>;
  Task task(std::move(work));
  std::future<void> done = task.get_future();
  const auto run = [](void* given) -> DWORD {
    (*static_cast<Task*>(given))();
    return 0;
  };
  const std::unique_ptr<void, decltype(&CloseHandle)> thread(
      CreateThread(nullptr, bytes + kMargin, run, &task, STACK_SIZE_PARAM_IS_A_RESERVATION,
                   nullptr),
      CloseHandle);
  if (!thread) {
    throw std::bad_alloc();
  }
  WaitForSingleObject(thread.get(), INFINITE);
  done.get();
}

} // namespace ssd
