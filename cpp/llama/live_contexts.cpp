#include "llama/live_contexts.h"

#include <mutex>
#include <vector>

namespace ssd::llama {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Context>> contexts; // The latest is first, as a head needs its target.
  std::vector<std::weak_ptr<Projector>> projectors;
};

Registry& live() {
  static Registry instance;
  return instance;
}

template <class Held>
void put_first(std::vector<std::weak_ptr<Held>>& registered, const std::shared_ptr<Held>& added) {
  const std::scoped_lock lock(live().mutex);
  std::erase_if(registered, [](const auto& each) { return each.expired(); });
  registered.insert(registered.begin(), added);
}

} // namespace

void free_at_exit(const std::shared_ptr<Context>& context) { put_first(live().contexts, context); }

void free_at_exit(const std::shared_ptr<Projector>& projector) {
  put_first(live().projectors, projector);
}

void free_live_contexts() {
  const std::scoped_lock lock(live().mutex);
  for (const std::weak_ptr<Projector>& each : live().projectors) {
    if (const std::shared_ptr projector = each.lock();
        projector && !projector->free_unless_encoding()) {
      return;
    }
  }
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
