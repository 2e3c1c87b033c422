#include <llama.h>
#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include <stdexcept>

#include "bindings/bindings.h"
#include "llama/log.h"
#include "llama/quantize.h"

namespace py = pybind11;
using namespace py::literals;

PYBIND11_MODULE(_core, module) {
  using namespace ssd;

  // These are passed by value, so a library with another layout would corrupt them silently.
  module.attr("PARAMS_SIZES") =
      py::make_tuple(sizeof(llama_model_params), sizeof(llama_context_params),
                     sizeof(llama_model_quantize_params));

  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const py::builtin_exception&) {
      throw;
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
  module.def("quantize", llama::quantize, "source"_a, "destination"_a, "file_type"_a, "threads"_a,
             "on_tensor"_a, bindings::WithoutGil());

  bindings::bind_model(module);
  bindings::bind_engine(module);
}
