#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <span>
#include <vector>

#include "kernels/kernel_set.h"
#include "kernels/team.h"

namespace ssd::test {

// Skips a case on a processor for which we have none.
inline doctest::skip needs_kernels() { return doctest::skip(kernels::native_kernels() == nullptr); }

// Every one that this processor runs.
inline std::vector<const kernels::KernelSet*> native_sets() {
  std::vector sets{kernels::native_kernels()};
  while (const kernels::KernelSet* next = kernels::native_kernels(static_cast<int>(sets.size()))) {
    sets.push_back(next);
  }
  return sets;
}

inline std::vector<float> random_floats(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) {
    value = normal(random);
  }
  return values;
}

inline void run_on(int threads, const kernels::Stages& stages) {
  kernels::Team team(threads);
  team.wake_helpers();
  team.run(stages, [] { return false; }, 0, 1);
  team.finish();
}

inline bool same_bits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

} // namespace ssd::test
