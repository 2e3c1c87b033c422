#include "platform/process.h"

#include <pthread.h>
#include <unistd.h>

namespace ssd {

int process_id() { return getpid(); }

void run_after_fork(void (*action)()) { pthread_atfork(nullptr, nullptr, action); }

} // namespace ssd
