// Releases the GIL, safely at exit. Python ends a daemon thread that asks for the GIL while the
// program exits, by unwinding its stack, which aborts in C++. Here such a thread sleeps instead.
#pragma once

#include <pybind11/pybind11.h>

namespace ssd::bindings {

class ReleasedGil {
public:
  ReleasedGil() { release(); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { acquire(); }

  // These two take the GIL for a moment, on the thread that released it, and throw what Python
  // raises. The second runs pending signal handlers, such as the one for Ctrl-C.
  void call(pybind11::handle function, double argument);
  void check_signals();

  // Waits until no thread is in native code, for some seconds at most.
  static bool await_other_threads(); // false if it gave up
  // For a child of fork(), which has none of them.
  static void forget_other_threads();

private:
  void release();
  void acquire();
  template <class Call> void call_python(Call succeeds);

  PyThreadState* state_ = nullptr;
};

using WithoutGil = pybind11::call_guard<ReleasedGil>;

} // namespace ssd::bindings
