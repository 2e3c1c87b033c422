// The small graphs that a device runs on the logits that it holds. Each gives a few numbers a row.
#pragma once

#include <ggml-cpp.h>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "decode/logits.h"
#include "llama/reduction/held_logits.h"

namespace ssd::llama {

// This is what crosses the bus in place of a row.
struct RowSummary {
  static constexpr int kHighest = 128;

  std::array<float, kHighest> tokens;
  std::array<float, kHighest> logits;
  std::array<float, kSketchSize> sketched;
  float sum; // One logit that is not a number spoils it.

  // Fills all but the row's functions. Returns false unless the numbers make sense.
  bool unpack(int vocabulary, ReducedRow& row) const;
};

class RowGraph {
public:
  enum class Kind : std::uint8_t { Summaries, BestProbabilities };

  explicit RowGraph(Kind kind) : kind_(kind) {}

  // Returns false if the device lacks one of the operations, or the memory.
  [[nodiscard]] bool run(const HeldLogits& logits, std::span<std::byte> results);

private:
  [[nodiscard]] bool build(const HeldLogits& logits);

  Kind kind_;
  HeldLogits source_; // The graph is kept for as long as the logits keep their place and shape.
  ggml_context_ptr context_;
  ggml_gallocr_ptr allocator_;
  ggml_cgraph* graph_ = nullptr;
};

} // namespace ssd::llama
