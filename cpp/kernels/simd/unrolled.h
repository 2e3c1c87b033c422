#pragma once

namespace ssd::kernels {
namespace {

// Calls body(0) to body(Count - 1) with no loop left, so that small arrays can live in registers.
template <int Count, class Body> void unrolled(Body body) {
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) {
    body(i);
  }
}

} // namespace
} // namespace ssd::kernels
