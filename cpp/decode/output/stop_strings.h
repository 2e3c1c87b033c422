// Ends a reply at the first stop string, and holds back text that may be the start of one.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ssd {

class StopStrings {
public:
  // None may be empty.
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  // Returns the bytes that are now sure to be part of the reply.
  std::string add(std::string_view piece);
  [[nodiscard]] const std::optional<std::string>& matched() const { return matched_; }
  // What was still held back when the reply ended.
  std::string release() { return std::exchange(held_, {}); }

private:
  std::vector<std::string> stops_;
  std::string held_;
  std::optional<std::string> matched_;
};

} // namespace ssd
