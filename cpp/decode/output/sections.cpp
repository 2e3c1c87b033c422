#include "decode/output/sections.h"

#include <algorithm>
#include <string_view>

namespace ssd {

SectionTracker::Verdict SectionTracker::add(char byte) {
  const bool is_space = std::string_view(" \t\n\v\f\r").find(byte) != std::string_view::npos;
  if (is_space && follows_marker_ && section_ == Section::Start) {
    return Verdict::Other;
  }
  if (!is_space) {
    partial_ += byte;
    follows_marker_ = false;
  }
  if (section_ == Section::Start && !may_be_marker()) {
    section_ = Section::Answer;
  }
  while (!partial_.empty() && !may_be_marker()) {
    partial_.erase(0, 1);
  }

  for (const Marker& marker : markup_->markers) {
    if (marker.from == section_ && marker.text == partial_) {
      section_ = marker.to;
      partial_.clear();
      follows_marker_ = true;
      return Verdict::Other;
    }
  }
  if (section_ == Section::Thinking || section_ == Section::Calls) {
    return Verdict::Other;
  }
  // White space before a marker is no part of the answer either.
  return !partial_.empty() || (is_space && may_be_marker()) ? Verdict::Undecided : Verdict::Answer;
}

bool SectionTracker::may_be_marker() const {
  return std::ranges::any_of(markup_->markers, [&](const Marker& marker) {
    return marker.from == section_ && marker.text.starts_with(partial_);
  });
}

} // namespace ssd
