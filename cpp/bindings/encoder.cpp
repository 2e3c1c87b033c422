#include "llama/encoder.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <future>

#include "bindings/bindings.h"
#include "llama/live_contexts.h"

namespace ssd::bindings {
namespace {

using llama::Encoder;

std::unique_ptr<Encoder> make_encoder(const llama::WeightsSettings& weights,
                                      const llama::ContextSettings& context, bool our_kernels,
                                      int pooling) {
  const ReleasedGil without_gil;
  auto encoder =
      llama::load_encoder(weights, context, our_kernels ? kernels::native_kernels() : nullptr,
                          static_cast<enum llama_pooling_type>(pooling));
  encoder->context()->end_helpers();
  llama::free_at_exit(encoder->context());
  return encoder;
}

py::array_t<float> encode_all(Encoder& encoder,
                              std::vector<std::pair<std::vector<Token>, int>> given) {
  std::vector<llama::EncoderInput> inputs;
  inputs.reserve(given.size());
  for (auto& [tokens, second_part] : given) {
    inputs.push_back({.tokens = std::move(tokens), .second_part = second_part});
  }
  std::vector<float> rows;
  {
    // The passes get their own thread, so that OpenMP's team ends with it (see reply_thread.h).
    const ReleasedGil without_gil;
    rows = std::async(std::launch::async, [&] { return encoder.encode(inputs); }).get();
    encoder.context()->end_helpers();
  }
  return py::array_t<float>({length_of(inputs), encoder.width()}, rows.data());
}

} // namespace

void bind_encoder(const py::module_& module) {
  py::class_<Encoder>(module, "Encoder")
      .def(py::init(&make_encoder), "weights"_a, "context"_a, "our_kernels"_a, "pooling"_a)
      .def_property_readonly("width", &Encoder::width)
      .def_property_readonly("vocabulary", &Encoder::vocabulary)
      .def_property_readonly("kernels",
                             [](const Encoder& self) { return self.context()->kernels_name(); })
      .def_property_readonly(
          "metadata",
          [](const Encoder& self) { return lenient_texts(self.context()->weights()->metadata()); })
      .def("encode", encode_all, "inputs"_a);
}

} // namespace ssd::bindings
