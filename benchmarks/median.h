#pragma once

#include <algorithm>
#include <vector>

namespace ssd::benchmarks {

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

} // namespace ssd::benchmarks
