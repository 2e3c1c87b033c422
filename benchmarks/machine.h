// The most that this machine can do, in loops that do nothing else.
#pragma once

#include <cstddef>
#include <span>

namespace ssd::benchmarks {

// The best of several ways to read `memory`, which must be far larger than the caches.
double bytes_per_second(std::span<const std::byte> memory, int threads);

// Products of bytes, summed in registers with the widest vectors that there are.
double multiply_adds_per_second(int threads);

} // namespace ssd::benchmarks
