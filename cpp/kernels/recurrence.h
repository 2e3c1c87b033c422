// The two kinds of operation that carry a state from token to token.
#pragma once

#include <ggml.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kernels/pass_plan.h"
#include "platform/pages.h"

namespace ssd::kernels {

// A state holds every layer's part, one after the other, and so does a token's record.
struct RecurrentFloats {
  std::size_t state = 0;
  std::size_t record = 0;
};

inline std::size_t in_whole_lines(std::size_t floats) {
  return whole_lines(sizeof(float) * floats) / sizeof(float);
}

// Each thread has one.
struct WalkWorkspace {
  Scratch strips;
  std::vector<ScanStep> steps;
  std::vector<const float*> rows;
};

class Recurrence {
public:
  virtual ~Recurrence() = default;

  [[nodiscard]] virtual RecurrentFloats floats() const = 0;
  // The work falls into this many parts, which do not depend on each other.
  [[nodiscard]] virtual int parts() const = 0;
  [[nodiscard]] virtual bool passes_check() const { return true; }
  // Takes the first `steps` of a walk. `node` may be null if all of those are replayed.
  virtual void follow(const Walk& walk, int steps, int part, const ggml_tensor* node,
                      WalkWorkspace& workspace) const = 0;
};

// Each of these takes a node of the layer, and where the layer's parts of a state and of a record
// begin. The result is null for a form of the operation that we cannot compute.

// The node's first source must hold the pass's inputs token by token, with no state before them.
std::unique_ptr<Recurrence> make_convolution(const ggml_tensor& node, RecurrentFloats offsets);
// The node is a gated delta net or Mamba-2's scan.
std::unique_ptr<Recurrence> make_scan(const KernelSet& kernels, const ggml_tensor& node,
                                      RecurrentFloats offsets);

} // namespace ssd::kernels
