#pragma once

#include <cstring>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "check.h"
#include "kernels/kernel_set.h"
#include "kernels/team.h"

namespace ssd::test {

inline const kernels::KernelSet& kernels_or_skip() {
  if (kernels::native_kernels() == nullptr) {
    throw Skip{"there are no kernels for this processor"};
  }
  return *kernels::native_kernels();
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

// Calls work(thread, worker) as llama.cpp's threads would.
template <class Work> void on_team(int threads, Work work) {
  static kernels::Team team; // shared, so that a team left in a bad state shows
  std::vector<std::thread> running;
  running.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      kernels::Worker worker(team, threads);
      work(thread, worker);
    });
  }
  for (std::thread& thread : running) {
    thread.join();
  }
}

inline bool same_bits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

} // namespace ssd::test
