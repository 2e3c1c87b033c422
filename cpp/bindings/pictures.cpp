#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "llama/live_contexts.h"
#include "llama/model.h"

namespace ssd::bindings {
namespace {

using llama::Bitmap;
using llama::Projector;

std::shared_ptr<Bitmap> make_bitmap(int width, int height, std::string_view rgb,
                                    std::uint64_t digest) {
  const std::span bytes(reinterpret_cast<const unsigned char*>(rgb.data()), rgb.size());
  return std::make_shared<Bitmap>(width, height, bytes, digest);
}

std::shared_ptr<Projector> load_projector(const llama::ProjectorSettings& settings,
                                          const llama::LlamaModel& target) {
  const ReleasedGil without_gil;
  auto projector = std::make_shared<Projector>(settings, target.context()->weights());
  llama::free_at_exit(projector);
  return projector;
}

} // namespace

void bind_pictures(const py::module_& module) {
  py::class_<Bitmap, std::shared_ptr<Bitmap>>(module, "Bitmap")
      .def(py::init(&make_bitmap), "width"_a, "height"_a, "rgb"_a, "digest"_a);
  py::class_<Picture, std::shared_ptr<Picture>>(module, "Picture")
      .def_readonly("tokens", &Picture::tokens);
  py::class_<PlacedPicture>(module, "PlacedPicture")
      .def(py::init<int, std::shared_ptr<Picture>>(), "before"_a, "picture"_a.none(false));
  py::class_<llama::ProjectorSettings>(module, "ProjectorSettings")
      .def(py::init<std::string, std::optional<llama::Device>, int, std::vector<llama::Core>>(),
           "path"_a, "device"_a, "threads"_a, "cores"_a);
  py::class_<Projector, std::shared_ptr<Projector>>(module, "Projector")
      .def(py::init(&load_projector), "settings"_a, "target"_a)
      .def(
          "lay_out",
          [](Projector& self, const std::shared_ptr<Bitmap>& bitmap, int index) {
            return self.lay_out(bitmap, index);
          },
          "bitmap"_a.none(false), "index"_a, WithoutGil());
}

} // namespace ssd::bindings
