// Follows a reply's bytes through its thinking, its answer and its calls.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ssd {

// At the `Start` no section has begun. Anything but a marker begins the answer there.
enum class Section : std::uint8_t { Start, Thinking, Answer, Calls };

// Text that leads from one section to another.
struct Marker {
  Section from;
  std::string text; // without its white space, which models vary
  Section to;
};

struct Markup {
  Section first = Section::Answer;
  std::vector<Marker> markers;
};

// It is cheap to copy. The markup must outlive it.
class SectionTracker {
public:
  enum class Verdict : std::uint8_t { Undecided, Answer, Other };

  explicit SectionTracker(const Markup& markup) : markup_(&markup), section_(markup.first) {}

  // The verdict is on this byte, and on the undecided ones before it.
  Verdict add(char byte);
  [[nodiscard]] Section section() const { return section_; }

private:
  [[nodiscard]] bool may_be_marker() const;

  const Markup* markup_;
  Section section_;
  std::string partial_; // the start of a marker, perhaps
  bool follows_marker_ = false;
};

} // namespace ssd
