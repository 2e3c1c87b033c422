#include "platform/process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

namespace ssd {

int process_id() { return getpid(); }

void run_after_fork(void (*action)()) { pthread_atfork(nullptr, nullptr, action); }

void* find_symbol(const char* name) { return dlsym(RTLD_DEFAULT, name); }

} // namespace ssd
