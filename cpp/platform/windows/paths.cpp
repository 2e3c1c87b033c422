#include "platform/paths.h"

#include <locale.h>

namespace ssd {

std::filesystem::path file_path(const std::string& path) {
  return std::u8string(path.begin(), path.end());
}

// Only the Universal C Runtime has such a locale. With the old one nothing changes.
NarrowPaths::NarrowPaths()
    : previous_mode_(_configthreadlocale(_ENABLE_PER_THREAD_LOCALE)),
      previous_locale_(setlocale(LC_CTYPE, nullptr)) {
  setlocale(LC_CTYPE, ".UTF-8");
}

NarrowPaths::~NarrowPaths() {
  setlocale(LC_CTYPE, previous_locale_.c_str());
  _configthreadlocale(previous_mode_);
}

} // namespace ssd
