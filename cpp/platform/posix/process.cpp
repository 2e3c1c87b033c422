#include "platform/process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <memory>

namespace ssd {

int process_id() { return getpid(); }

void run_after_fork(void (*action)()) { pthread_atfork(nullptr, nullptr, action); }

// Python loads libraries privately, and macOS then leaves them out of a global search.
void* find_symbol(const void* neighbour, const char* name) {
  Dl_info found{};
  if (dladdr(neighbour, &found) == 0) {
    return nullptr;
  }
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD), dlclose);
  return library ? dlsym(library.get(), name) : nullptr;
}

} // namespace ssd
