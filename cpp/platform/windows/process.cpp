#include "platform/process.h"

#include <windows.h>

namespace ssd {

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

void run_after_fork(void (* /*action*/)()) {} // Windows has no fork()

void* find_symbol(const void* /*neighbour*/, const char* /*name*/) { return nullptr; }

} // namespace ssd
