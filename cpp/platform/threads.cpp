#include "platform/threads.h"

#include <sched.h>

#include <ctime>

namespace ssd {

void pin_this_thread([[maybe_unused]] std::span<const int> cpus) {
#ifdef __linux__
  cpu_set_t set{};
  for (const int cpu : cpus) {
    CPU_SET(cpu, &set);
  }
  sched_setaffinity(0, sizeof set, &set);
#endif
}

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

} // namespace ssd
