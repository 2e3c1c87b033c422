// Python ends a daemon thread that asks for its lock while the program exits. That unwinds the
// thread's stack, which aborts in C++; so here such a thread sleeps until the process has gone.
#pragma once

#include <pybind11/pybind11.h>

namespace ssd::bindings {

class ReleasedGil {
public:
  ReleasedGil() { release(); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { acquire(); }

  // On the thread that made it. Throws what the function raises.
  void call(pybind11::handle function, double argument);

  // Until none is left in native code, or for some seconds at most.
  static void await_other_threads();

private:
  void release();
  void acquire();

  PyThreadState* state_ = nullptr;
};

using WithoutGil = pybind11::call_guard<ReleasedGil>;

} // namespace ssd::bindings
