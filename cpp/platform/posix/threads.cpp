#include "platform/threads.h"

#include <pthread.h>
#include <sched.h>

#include <ctime>

namespace ssd {

void pin_this_thread([[maybe_unused]] std::span<const int> cpus) {
#ifdef __linux__
  cpu_set_t set{};
  for (const int cpu : cpus) {
    CPU_SET(cpu, &set);
  }
  if (!cpus.empty()) {
    sched_setaffinity(0, sizeof set, &set);
  }
#elif defined(__APPLE__)
  pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0);
#endif
}

std::vector<int> cpus_of_this_thread() {
  std::vector<int> cpus;
#ifdef __linux__
  cpu_set_t set{};
  sched_getaffinity(0, sizeof set, &set);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) {
      cpus.push_back(cpu);
    }
  }
#endif
  return cpus;
}

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

void offer_core() {
#ifdef __linux__
  sched_yield();
#endif
}

} // namespace ssd
