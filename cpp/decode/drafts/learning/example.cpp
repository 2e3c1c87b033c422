#include "decode/drafts/learning/example.h"

#include <algorithm>
#include <cmath>

#include "decode/guess.h"

namespace ssd {

Context context_of(Tokens text, Tokens path) {
  Context context{};
  std::uint64_t hash = 0;
  for (int level = 0, back = 1; level < length_of(context); ++back) {
    const int in_text = length_of(text) + length_of(path) - back;
    if (in_text >= 0) {
      const Token token = back <= length_of(path) ? path[path.size() - back] : text[in_text];
      hash = hash_of({&token, 1}, hash);
    }
    if (back == kSuffixLengths[level]) {
      context[level++] = static_cast<std::uint16_t>(hash >> 48);
    }
  }
  return context;
}

int shared_suffix(const Context& a, const Context& b) {
  const auto levels = std::ranges::mismatch(a, b).in1 - a.begin();
  return levels > 0 ? kSuffixLengths[levels - 1] : 0;
}

Sketch sketch_of(Logits logits) {
  constexpr float kStepsInALogit = 8;
  std::array<float, kSketchSize> values{};
  float mean = 0;
  for (int index = 0; index < kSketchSize; ++index) {
    values[index] = logits.reduced() != nullptr
                        ? logits.reduced()->sketched[index]
                        : logits.whole()[sketched_token(index, logits.size())];
    mean += values[index] / kSketchSize;
  }
  Sketch sketch{};
  if (std::isfinite(mean)) {
    std::ranges::transform(values, sketch.begin(), [&](float value) {
      return static_cast<std::int8_t>(std::clamp((value - mean) * kStepsInALogit, -127.F, 127.F));
    });
  }
  return sketch;
}

int squared_distance(const Sketch& a, const Sketch& b) {
  int sum = 0;
  for (int index = 0; index < kSketchSize; ++index) {
    const auto difference = static_cast<std::int16_t>(a[index] - b[index]);
    sum += difference * difference;
  }
  return sum;
}

Example example_of(Tokens history, const Sketch& sketch, std::span<const Candidate> likeliest) {
  Example example{
      .context = context_of(history), .successors = {}, .probabilities = {}, .sketch = sketch};
  const Distribution shares = softmax(likeliest);
  for (int rank = 0; rank < std::min(Example::kSuccessors, length_of(shares)); ++rank) {
    example.successors[rank] = shares[rank].token;
    example.probabilities[rank] =
        static_cast<std::uint8_t>(std::lround(shares[rank].probability * Example::kCertain));
  }
  return example;
}

} // namespace ssd
