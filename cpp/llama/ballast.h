// A graph is reused only while its attention mask keeps one width. llama.cpp finds that width by
// adding up the cells of each sequence in the batch, and stops at the last cell in use. Beside
// other texts it would follow the number of a proposal's leaves. So the fillers' sequences share a
// few cells for good, which are counted once for each of them, and the sum always reaches its
// limit. The rest of the mask is padding, which CUDA's attention skips.
#pragma once

#include <array>
#include <span>

#include "decode/model.h"

namespace ssd::llama {

struct Ballast {
  int sequences = 0; // A pass has at most this many more, for their weight alone.
  int cells = 0;
  int first_position = 0; // The fillers follow its last.
  int window_cells = 0;   // Sliding-window layers have this many, or else it is zero.

  // It can outweigh all of the cache, or else 49,152 cells of it.
  static Ballast for_model(const ModelLimits& limits, bool slides, int cells_in_all);
};

// Each sequence of a pass costs the host time, so this finds how many the ballast needs.
class BallastGauge {
public:
  // Call this for every pass. `stored` is the sum of the lengths in the prefix cache.
  int sequences_for(const Ballast& ballast, std::span<const Input> inputs, int stored);

private:
  std::array<int, kMaxReplies> lengths_{}; // Each slot's text was this long at its last pass.
  int most_used_ = 0;                      // Freed cells leave holes, so this never falls.
};

} // namespace ssd::llama
