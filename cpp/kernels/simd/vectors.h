// The vectors of every instruction set, and what can be said of them without naming one. Each file
// that includes this gets a private copy. Define SSD_LANES first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ssd::kernels {
namespace {

inline constexpr int kLanes = SSD_LANES;
inline constexpr int kVectorBytes = 4 * kLanes;

using Ints [[gnu::vector_size(kVectorBytes)]] = std::int32_t;
using Words [[gnu::vector_size(kVectorBytes)]] = std::uint32_t;
using Floats [[gnu::vector_size(kVectorBytes)]] = float;

// Not std::bit_cast, whose code the linker could take from another instruction set.
template <class To, class From> To as(From from) { return __builtin_bit_cast(To, from); }

template <class T> T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}
template <class T> void store(void* to, T value) { std::memcpy(to, &value, sizeof value); }

// Subtracting zero changes no bit, so the compiler leaves only a broadcast.
inline Floats all(float value) { return value - Floats{}; }
inline Floats to_floats(Ints a) { return __builtin_convertvector(a, Floats); }
inline Floats abs(Floats a) { return as<Floats>(as<Ints>(a) & INT32_MAX); }

// Calls body(0) to body(Count - 1) with no loop left, so that small arrays can live in registers.
template <int Count, class Body> void unrolled(Body body) {
#ifndef __SANITIZE_ADDRESS__ // which would take minutes to instrument the copies
#pragma GCC unroll 32
#endif
  for (int i = 0; i < Count; ++i) {
    body(i);
  }
}

} // namespace
} // namespace ssd::kernels
