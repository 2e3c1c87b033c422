#include "decode/output/stop_strings.h"

#include <algorithm>

namespace ssd {

std::string StopStrings::add(std::string_view piece) {
  held_ += piece;
  std::size_t match = std::string::npos;
  for (const std::string& stop : stops_) {
    if (const std::size_t found = held_.find(stop); found < match) {
      match = found;
      matched_ = stop;
    }
  }
  if (match != std::string::npos) {
    held_.resize(match);
    return release();
  }

  const auto could_match_at = [&](std::size_t start) {
    const std::string_view tail = std::string_view(held_).substr(start);
    return std::ranges::any_of(stops_,
                               [&](const std::string& stop) { return stop.starts_with(tail); });
  };
  std::size_t safe = 0;
  while (safe < held_.size() && !could_match_at(safe)) {
    ++safe;
  }
  std::string released = held_.substr(0, safe);
  held_.erase(0, safe);
  return released;
}

} // namespace ssd
