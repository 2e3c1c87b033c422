// Takes a graph's recurrent layers over from llama.cpp. Its own states are then never read or
// written, and a plan says which of ours each token goes on from.
#pragma once

#include <ggml.h>

#include <memory>
#include <unordered_map>
#include <vector>

#include "kernels/recurrence.h"
#include "kernels/team.h"

namespace ssd::kernels {

// Returns whether it is one of llama.cpp's own recurrent states. It may be null.
bool is_state(const ggml_tensor* tensor);
// Returns whether a node computes with a recurrent state, or moves one.
bool touches_state(const ggml_tensor& node);

class RecurrentLayers {
public:
  explicit RecurrentLayers(const KernelSet& kernels) : kernels_(kernels) {}

  // Call this for every node of one graph that touches a state, before any stage is made.
  void survey(const ggml_tensor& node);
  // Returns whether we can compute all of those nodes, and the kernels for them pass their check.
  [[nodiscard]] bool are_covered() const;
  [[nodiscard]] RecurrentFloats floats() const { return floats_; }

  // The node must touch a state. Its stage does nothing if the node only moves one.
  std::unique_ptr<Stage> stage_for(const ggml_tensor& node);

  void begin_pass(int threads);
  // A pass that is cut short leaves some layers' states behind the others'. This advances them, for
  // every walk that overwrites its source. Such a walk must commit only replayed steps.
  void finish_commits();

  PassPlan plan;

private:
  struct Layer {
    std::unique_ptr<Recurrence> recurrence;
    bool has_run = false;
  };
  class Walking;

  const KernelSet& kernels_;
  std::unordered_map<const ggml_tensor*, Layer> layers_; // The keys are llama.cpp's own states.
  RecurrentFloats floats_;
  std::vector<WalkWorkspace> workspaces_;
  bool has_other_use_ = false;
};

} // namespace ssd::kernels
