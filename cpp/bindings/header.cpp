#include "llama/header.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <map>

#include "bindings/bindings.h"
#include "llama/coverage.h"
#include "llama/heads/head.h"

namespace ssd::bindings {
namespace {

using llama::Header;

// numpy's names, by gguf_type.
constexpr std::array kNumberTypes{"u1", "i1", "u2", "i2", "u4", "i4", "f4",
                                  "?",  "",   "",   "u8", "i8", "f8"};

// One value is a list of one, and a missing key an empty list. Strings are bytes.
py::object values(const Header& header, const std::string& name) {
  const gguf_context* metadata = header.metadata.get();
  const std::int64_t key = gguf_find_key(metadata, name.c_str());
  py::list strings;
  if (key < 0) {
    return strings;
  }
  const bool is_list = gguf_get_kv_type(metadata, key) == GGUF_TYPE_ARRAY;
  const gguf_type type =
      is_list ? gguf_get_arr_type(metadata, key) : gguf_get_kv_type(metadata, key);
  const std::size_t count = is_list ? gguf_get_arr_n(metadata, key) : 1;
  if (type != GGUF_TYPE_STRING) {
    const void* data =
        is_list ? gguf_get_arr_data(metadata, key) : gguf_get_val_data(metadata, key);
    return py::array(py::dtype(kNumberTypes.at(type)), count, data).attr("tolist")();
  }
  for (std::size_t index = 0; index < count; ++index) {
    strings.append(py::bytes(is_list ? gguf_get_arr_str(metadata, key, index)
                                     : gguf_get_val_str(metadata, key)));
  }
  return strings;
}

py::dict tensor_bytes(const Header& header) {
  py::dict sizes;
  for (const llama::TensorInfo& tensor : header.tensors) {
    sizes[lenient_text(tensor.name)] = tensor.bytes;
  }
  return sizes;
}

std::string main_type(const Header& header) {
  std::map<ggml_type, std::size_t> bytes;
  for (const llama::TensorInfo& tensor : header.tensors) {
    bytes[tensor.type] += tensor.bytes;
  }
  const auto most = std::ranges::max_element(bytes, {}, [](const auto& of) { return of.second; });
  return most == bytes.end() ? "" : ggml_type_name(most->first);
}

// The type of each matrix that our kernels would leave to llama.cpp's.
py::dict uncovered_matrices(const Header& header) {
  py::dict types;
  if (const kernels::KernelSet* kernels = kernels::native_kernels()) {
    for (const llama::TensorInfo& tensor : llama::coverage_of(header, *kernels).uncovered) {
      types[lenient_text(tensor.name)] = ggml_type_name(tensor.type);
    }
  }
  return types;
}

} // namespace

void bind_header(py::module_& module) {
  py::class_<Header>(module, "Header")
      .def("values", values, "key"_a)
      .def("tensor_bytes", tensor_bytes)
      .def("uncovered_matrices", uncovered_matrices)
      .def("growth_when_packed",
           [](const Header& self) {
             const kernels::KernelSet* kernels = kernels::native_kernels();
             return kernels != nullptr ? llama::coverage_of(self, *kernels).growth : 0;
           })
      .def("main_type", main_type);
  py::class_<llama::HeadKind>(module, "HeadKind")
      .def_readonly("name", &llama::HeadKind::name)
      .def_readonly("architectures", &llama::HeadKind::architectures)
      .def_readonly("extends_its_target", &llama::HeadKind::extends_its_target)
      .def_readonly("target_width_key", &llama::HeadKind::target_width_key)
      .def_readonly("reads_cache_of", &llama::HeadKind::reads_cache_of);
  module.attr("HEAD_KINDS") = llama::head_kinds();
  module.def("read_header", llama::read_header, "path"_a, WithoutGil());
}

} // namespace ssd::bindings
