#include "llama/heads/head.h"

#include <algorithm>
#include <stdexcept>

namespace ssd::llama {

HeadModel::HeadModel(const ContextParts& parts, const ContextPlan& plan, const LlamaModel& target)
    : LlamaModel(parts, plan, target.context()), taps_(taps_for(weights(), target.weights())) {}

std::vector<HeadKind> head_kinds() {
  return {assistant_head(), dflash_head(), eagle3_head(), mtp_head()};
}

std::unique_ptr<LlamaModel> make_head_model(const ContextParts& parts, const LlamaModel& target) {
  for (const HeadKind& kind : head_kinds()) {
    // llama.cpp takes the class of a shared cache on trust.
    if (std::ranges::count(kind.architectures, parts.weights->architecture()) > 0 &&
        (kind.reads_cache_of.empty() || kind.reads_cache_of == target.weights().architecture())) {
      return kind.make(parts, target);
    }
  }
  throw std::runtime_error("it is not a head that can be run with this target");
}

} // namespace ssd::llama
