#include "platform/machine.h"

#ifdef __APPLE__
#include <sys/sysctl.h>

#include <string>
#elif defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace ssd {

#ifdef __APPLE__

namespace {

// Zero if there is no such setting.
int setting(const std::string& name) {
  int value = 0;
  std::size_t size = sizeof value;
  return sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : 0;
}

} // namespace

// Apple's i8mm is left out until it has been measured against the dot product.
ArmFeatures arm_features() { return {.dot_product = setting("hw.optional.arm64") != 0}; }

// The numbers of the CPUs are made up, since no thread can be pinned to one.
std::vector<ProcessorCore> processor_cores() {
  std::vector<ProcessorCore> cores;
  int next_cpu = 0;
  for (int level = 0; level < setting("hw.nperflevels"); ++level) {
    const std::string prefix = "hw.perflevel" + std::to_string(level);
    const int count = setting(prefix + ".physicalcpu");
    for (int index = 0; index < count; ++index) {
      ProcessorCore& core = cores.emplace_back(ProcessorCore{.cpus = {}, .rank = -level});
      while (std::ssize(core.cpus) < setting(prefix + ".logicalcpu") / count) {
        core.cpus.push_back(next_cpu++);
      }
    }
  }
  return cores;
}

#else

ArmFeatures arm_features() {
#if defined(__linux__) && defined(__aarch64__)
  constexpr unsigned long kI8mm = 1UL << 13; // older headers lack HWCAP2_I8MM
  return {.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .i8mm = (getauxval(AT_HWCAP2) & kI8mm) != 0};
#else
  return {};
#endif
}

std::vector<ProcessorCore> processor_cores() { return {}; }

#endif

// macOS compresses and swaps on demand, so its free memory says little.
std::uint64_t available_memory() { return 0; }

} // namespace ssd
