#include "llama/live_contexts.h"

#include <mutex>
#include <vector>

namespace ssd::llama {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Context>> contexts; // The latest is first, as a head needs its target.
};

Registry& live() {
  static Registry instance;
  return instance;
}

} // namespace

void free_at_exit(const std::shared_ptr<Context>& context) {
  auto& [mutex, contexts] = live();
  const std::scoped_lock lock(mutex);
  std::erase_if(contexts, [](const auto& each) { return each.expired(); });
  contexts.insert(contexts.begin(), context);
}

void free_live_contexts() {
  const std::scoped_lock lock(live().mutex);
  std::vector<std::shared_ptr<Weights>> weights;
  for (const std::weak_ptr<Context>& each : live().contexts) {
    if (const std::shared_ptr context = each.lock()) {
      if (!context->free_unless_in_a_pass()) {
        return; // Its pass may be reading any earlier context, and any of the weights.
      }
      weights.push_back(context->weights());
    }
  }
  for (const std::shared_ptr<Weights>& each : weights) {
    each->free();
  }
}

// The old one is overwritten and not destroyed, because a lost thread may have been changing it.
void forget_live_contexts() { std::construct_at(&live()); }

} // namespace ssd::llama
