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

// `call` goes into Python's C functions, which throw nothing but the end of the thread.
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

void ReleasedGil::call(pybind11::handle function, double argument) {
  acquire();
  PyObject* result = or_sleep([&] { return PyObject_CallFunction(function.ptr(), "d", argument); });
  const std::exception_ptr error =
      result == nullptr ? std::make_exception_ptr(pybind11::error_already_set()) : nullptr;
  Py_XDECREF(result);
  release();
  if (error) {
    std::rethrow_exception(error);
  }
}

void ReleasedGil::await_other_threads() {
  const Stopwatch waiting;
  while (threads_in_native_code > 0 && waiting.seconds() < kLongestDelay) {
    std::this_thread::sleep_for(1ms);
  }
}

} // namespace ssd::bindings
