#pragma once

#include <pybind11/pybind11.h>

namespace ssd::bindings {

using WithoutGil = pybind11::call_guard<pybind11::gil_scoped_release>;

void bind_devices(pybind11::module_& module);
void bind_header(pybind11::module_& module);
void bind_model(pybind11::module_& module);
void bind_engine(const pybind11::module_& module);

// Text from a model file, which need not be valid UTF-8.
inline pybind11::str lenient_text(const std::string& bytes) {
  return pybind11::bytes(bytes).attr("decode")("utf-8", "replace");
}

} // namespace ssd::bindings
