// Our paths and llama.cpp's are narrow strings, which on Windows hold UTF-8.
#pragma once

#include <filesystem>
#include <string>

namespace ssd {

std::filesystem::path file_path(const std::string& path);

// While it lives, this thread's C and C++ libraries read narrow paths in that way too.
class NarrowPaths {
public:
  NarrowPaths();
  NarrowPaths(const NarrowPaths&) = delete;
  NarrowPaths& operator=(const NarrowPaths&) = delete;
  ~NarrowPaths(); // NOLINT(performance-trivially-destructible): not on Windows

private:
  [[maybe_unused]] int previous_mode_ = 0;
  std::string previous_locale_;
};

} // namespace ssd
