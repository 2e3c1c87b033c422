#include <llama.h>
#include <pybind11/stl.h>

#include <stdexcept>

#include "bindings/bindings.h"
#include "bindings/reply_threads.h"
#include "decode/sampling/sampler.h"
#include "guidance/grammar.h"
#include "llama/kernel_trial.h"
#include "llama/live_contexts.h"
#include "llama/log.h"
#include "llama/quantize.h"
#include "platform/process.h"
#include "rpc/worker.h"

namespace py = pybind11;
using namespace py::literals;

PYBIND11_MODULE(_core, module) {
  using namespace ssd;
  // Daemon threads may have work under way, and llama.cpp's globals are about to be destroyed.
  Py_AtExit([] {
    const bool none_in_native_code = bindings::ReleasedGil::await_other_threads();
    if (bindings::stop_reply_threads() && none_in_native_code) {
      llama::free_live_contexts();
    }
  });
  run_after_fork([] {
    bindings::ReleasedGil::forget_other_threads();
    bindings::forget_reply_threads();
    llama::forget_live_contexts();
  });

  // These are passed by value, so a library with another layout would corrupt them silently.
  module.attr("PARAMS_SIZES") =
      py::make_tuple(sizeof(llama_model_params), sizeof(llama_context_params),
                     sizeof(llama_model_quantize_params));

  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(std::move(error));
    } catch (const py::builtin_exception&) {
      throw;
    } catch (const rpc::WorkerLost& lost) {
      py::set_error(PyExc_ConnectionError, lost.what());
    } catch (const guidance::BadGrammar& bad) {
      py::set_error(PyExc_ValueError, bindings::lenient_text(bad.what()));
    } catch (const ConstraintError& broken) {
      py::set_error(PyExc_LookupError, broken.what());
    } catch (const std::bad_alloc&) {
      py::set_error(PyExc_RuntimeError, "there is not enough memory");
    } catch (const std::exception& other) {
      py::set_error(PyExc_RuntimeError, bindings::lenient_text(other.what()));
    }
  });

  module.def("take_log", [] {
    py::list lines;
    for (const std::string& line : llama::take_log()) {
      lines.append(bindings::lenient_text(line));
    }
    return lines;
  });
  module.def(
      "quantize",
      [](const std::string& source, const std::string& destination, int file_type, int threads,
         const py::object& on_tensor) {
        bindings::ReleasedGil without_gil;
        int done = 0;
        llama::quantize(source, destination, file_type, threads,
                        [&] { without_gil.call(on_tensor, done++); });
      },
      "source"_a, "destination"_a, "file_type"_a, "threads"_a, "on_tensor"_a);

  module.def("native_kernels", []() -> const char* {
    return kernels::native_kernels() != nullptr ? kernels::native_kernels()->name : nullptr;
  });
  module.def(
      "time_kernels",
      [] {
        if (kernels::native_kernels() == nullptr) {
          throw std::runtime_error("there are no kernels for this processor");
        }
        const auto [ours, theirs] = llama::time_kernels(*kernels::native_kernels());
        return std::pair(ours, theirs);
      },
      bindings::WithoutGil());

  bindings::bind_devices(module);
  bindings::bind_header(module);
  bindings::bind_model(module);
  bindings::bind_encoder(module);
  bindings::bind_pictures(module);
  bindings::bind_grammar(module);
  bindings::bind_engine(module);
}
