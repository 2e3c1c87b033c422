#pragma once

#include <pybind11/pybind11.h>

#include "bindings/gil.h"

namespace ssd::bindings {

void bind_devices(pybind11::module_& module);
void bind_header(pybind11::module_& module);
void bind_model(pybind11::module_& module);
void bind_grammar(const pybind11::module_& module);
void bind_engine(const pybind11::module_& module);

// Text from a model file, which need not be valid UTF-8.
inline pybind11::str lenient_text(const std::string& bytes) {
  return pybind11::bytes(bytes).attr("decode")("utf-8", "replace");
}

} // namespace ssd::bindings
