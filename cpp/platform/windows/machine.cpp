#include "platform/machine.h"

#include <windows.h>

#include <cstddef>

#include "platform/windows/cpu_mask.h"

namespace ssd {

ArmFeatures arm_features() {
  constexpr DWORD kDotProduct = 43; // older headers lack PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
  return {.dot_product = IsProcessorFeaturePresent(kDotProduct) != 0};
}

// A thread runs within one group of up to 64 CPUs, so only this thread's group is counted.
std::vector<ProcessorCore> processor_cores() {
  using Entry = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD size = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
  std::vector<std::byte> entries(size);
  GROUP_AFFINITY allowed{};
  if (!GetLogicalProcessorInformationEx(RelationProcessorCore,
                                        reinterpret_cast<Entry*>(entries.data()), &size) ||
      !GetThreadGroupAffinity(GetCurrentThread(), &allowed)) {
    return {};
  }
  std::vector<ProcessorCore> cores;
  for (DWORD at = 0; at < size;) {
    const Entry& entry = *reinterpret_cast<const Entry*>(entries.data() + at);
    const GROUP_AFFINITY& own = entry.Processor.GroupMask[0];
    if (own.Group == allowed.Group && (own.Mask & allowed.Mask) != 0) {
      // The byte after Flags is EfficiencyClass, which older headers do not name.
      cores.push_back({.cpus = cpus_in(own.Mask & allowed.Mask),
                       .rank = reinterpret_cast<const BYTE*>(&entry.Processor)[1]});
    }
    at += entry.Size;
  }
  return cores;
}

std::uint64_t available_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  return GlobalMemoryStatusEx(&status) ? status.ullAvailPageFile : 0;
}

} // namespace ssd
