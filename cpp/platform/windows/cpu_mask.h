#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace ssd {

inline std::vector<int> cpus_in(std::uint64_t mask) {
  std::vector<int> cpus;
  for (; mask != 0; mask &= mask - 1) {
    cpus.push_back(std::countr_zero(mask));
  }
  return cpus;
}

} // namespace ssd
