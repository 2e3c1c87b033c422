// The processor and the memory. On Linux the last two functions say nothing, because the package
// reads those figures from files, together with a container's limits.
#pragma once

#include <cstdint>
#include <vector>

namespace ssd {

struct ArmFeatures {
  bool dot_product = false;
  bool i8mm = false;
};
ArmFeatures arm_features();

struct ProcessorCore {
  std::vector<int> cpus; // logical
  int rank = 0;          // higher for a faster kind of core
};
// Those that this process may use.
std::vector<ProcessorCore> processor_cores();

// Bytes that could be allocated, counting swap and the file cache as free. Zero if unknown.
std::uint64_t available_memory();

} // namespace ssd
