#include "bindings/gil.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "decode/clock.h"

namespace ssd::bindings {
namespace {

using namespace std::chrono_literals;

constexpr double kLongestDelay = 10; // seconds

std::atomic<int> threads_in_native_code{0};

// `call` goes into Python's C functions. They throw only to end the thread.
template <class Call> auto or_sleep(Call call) {
  try {
    return call();
  } catch (...) {
    while (true) {
      std::this_thread::sleep_for(1h);
    }
  }
}

} // namespace

void ReleasedGil::release() {
  ++threads_in_native_code;
  state_ = PyEval_SaveThread();
}

void ReleasedGil::acquire() {
  --threads_in_native_code;
  or_sleep([&] { PyEval_RestoreThread(state_); });
}

template <class Call> void ReleasedGil::call_python(Call succeeds) {
  acquire();
  const std::exception_ptr error =
      or_sleep(succeeds) ? nullptr : std::make_exception_ptr(pybind11::error_already_set());
  release();
  if (error) {
    std::rethrow_exception(error);
  }
}

void ReleasedGil::call(pybind11::handle function, double argument) {
  call_python([&] {
    PyObject* result = PyObject_CallFunction(function.ptr(), "d", argument);
    const bool succeeded = result != nullptr;
    Py_XDECREF(result);
    return succeeded;
  });
}

void ReleasedGil::check_signals() {
  call_python([] { return PyErr_CheckSignals() == 0; });
}

void ReleasedGil::forget_other_threads() { threads_in_native_code = 0; }

bool ReleasedGil::await_other_threads() {
  const Stopwatch waiting;
  while (threads_in_native_code > 0 && waiting.seconds() < kLongestDelay) {
    std::this_thread::sleep_for(1ms);
  }
  return threads_in_native_code == 0;
}

} // namespace ssd::bindings
