// A head is a small draft that reads its target's hidden states. It has a context of its own, on
// its own weights or on the target's.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "llama/model.h"

namespace ssd::llama {

class HeadModel : public LlamaModel {
public:
  HeadModel(const ContextParts& parts, const ContextPlan& plan, const LlamaModel& target);

  [[nodiscard]] SharedState state(int index) const override {
    return predicted_state(context()->handle(), index);
  }

protected:
  [[nodiscard]] Taps taps_to_read() const override { return taps_; }

private:
  Taps taps_;
};

// Python recognises a head's file, and checks it against a target, from these fields.
struct HeadKind {
  std::string name;
  std::vector<std::string> architectures;
  // If so, it is a further layer of a model of its own architecture, and may be in that file.
  bool extends_its_target;
  std::string target_width_key; // This setting of the header must equal the target's hidden size.
  std::unique_ptr<LlamaModel> (*make)(const ContextParts& parts, const LlamaModel& target);
  // If this is set, the head attends to the KV cache of a target of this architecture.
  std::string reads_cache_of = {}; // NOLINT(readability-redundant-member-init): GCC would warn
};

HeadKind assistant_head();
HeadKind dflash_head();
HeadKind eagle3_head();
HeadKind mtp_head();
std::vector<HeadKind> head_kinds();

// Makes the kind of head that the weights are. Throws std::runtime_error.
std::unique_ptr<LlamaModel> make_head_model(const ContextParts& parts, const LlamaModel& target);

} // namespace ssd::llama
