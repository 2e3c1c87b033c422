#include "platform/paths.h"

namespace ssd {

std::filesystem::path file_path(const std::string& path) { return path; }

NarrowPaths::NarrowPaths() = default;
NarrowPaths::~NarrowPaths() = default;

} // namespace ssd
