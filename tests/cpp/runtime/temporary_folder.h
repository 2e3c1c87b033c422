#pragma once

#include <filesystem>
#include <random>
#include <string>

namespace ssd::test {

struct TemporaryFolder {
  std::filesystem::path root = std::filesystem::temp_directory_path() /
                               ("ssd-store-" + std::to_string(std::random_device()()));

  TemporaryFolder() = default;
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(root, ignored);
  }
};

} // namespace ssd::test
