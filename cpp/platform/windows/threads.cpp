#include "platform/threads.h"

#include <windows.h>

#include <chrono>

#include "platform/windows/cpu_mask.h"

namespace ssd {

void pin_this_thread(std::span<const int> cpus) {
  DWORD_PTR mask = 0;
  for (const int cpu : cpus) {
    mask |= DWORD_PTR{1} << cpu % MAXIMUM_PROC_PER_GROUP;
  }
  if (mask != 0) {
    SetThreadAffinityMask(GetCurrentThread(), mask);
  }
}

std::vector<int> cpus_of_this_thread() {
  GROUP_AFFINITY affinity{};
  GetThreadGroupAffinity(GetCurrentThread(), &affinity);
  return cpus_in(affinity.Mask);
}

double thread_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void offer_core() { SwitchToThread(); }

} // namespace ssd
