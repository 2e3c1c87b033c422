// CUDA replays a captured graph only from the third pass in a row of one shape. So short passes
// there are padded to one of a few sizes, and a size is held for many rounds.
#pragma once

#include <algorithm>
#include <array>

#include "decode/model.h"

namespace ssd {

// Its quantized products change kernel above 8 columns, and again above about 24.
inline constexpr std::array kPaddedSizes{4, 8, 16, 24, kMaxSequences + 1};
inline constexpr int kLargestPadded = kPaddedSizes.back();

// For fewer tokens than the largest size. It leaves room for one filler.
inline int padded_size(int tokens) { return *std::ranges::upper_bound(kPaddedSizes, tokens); }

// Grows at once, and shrinks only when several passes in a row have needed less.
class HeldSize {
public:
  static constexpr int kPatience = 8;

  // Returns the size for a pass that needs this one. Zero is no padding.
  int next(int needed) {
    most_needed_ = std::max(most_needed_, needed);
    if (needed >= size_ || ++smaller_passes_ == kPatience) {
      size_ = most_needed_;
      most_needed_ = smaller_passes_ = 0;
    }
    return size_;
  }
  [[nodiscard]] int size() const { return size_; }

private:
  int size_ = 0;
  int smaller_passes_ = 0;
  int most_needed_ = 0; // by those
};

} // namespace ssd
