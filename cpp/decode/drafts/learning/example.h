// What the target thought at one position, with enough of its context to recognise a similar one.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "decode/sampling/sampler.h"

namespace ssd {

// A context is a hash of each of these numbers of its last tokens.
inline constexpr std::array kSuffixLengths{1, 2, 3, 4, 6, 8, 12, 20};
using Context = std::array<std::uint16_t, kSuffixLengths.size()>;

Context context_of(Tokens text, Tokens path = {});
// Returns the length of the longest of those suffixes that the two share.
int shared_suffix(const Context& a, const Context& b);

using Sketch = std::array<std::int8_t, kSketchSize>;

Sketch sketch_of(Logits logits);
int squared_distance(const Sketch& a, const Sketch& b);

// It is stored as it lies in memory, so a change needs a new version in stored_examples.cpp.
struct Example {
  static constexpr int kSuccessors = 4;
  static constexpr double kCertain = 255;

  Context context;
  std::array<Token, kSuccessors> successors;
  std::array<std::uint8_t, kSuccessors> probabilities;
  Sketch sketch; // This is the state from which the target picked the context's last token.
};
static_assert(std::has_unique_object_representations_v<Example>);

// `likeliest` is what the target expected after `history`, and is not empty.
Example example_of(Tokens history, const Sketch& sketch, std::span<const Candidate> likeliest);

} // namespace ssd
