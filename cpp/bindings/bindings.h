#pragma once

#include <pybind11/pybind11.h>

#include "bindings/gil.h"

namespace ssd::bindings {

namespace py = pybind11;
using py::literals::operator""_a;

void bind_devices(py::module_& module);
void bind_header(py::module_& module);
void bind_model(py::module_& module);
void bind_encoder(const py::module_& module);
void bind_pictures(const py::module_& module);
void bind_grammar(const py::module_& module);
void bind_engine(const py::module_& module);

// Decodes text from a model file, which need not be valid UTF-8.
inline py::str lenient_text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

py::dict lenient_texts(const auto& pairs) {
  py::dict texts;
  for (const auto& [key, value] : pairs) {
    texts[lenient_text(key)] = lenient_text(value);
  }
  return texts;
}

} // namespace ssd::bindings
