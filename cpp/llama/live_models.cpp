#include "llama/live_models.h"

#include <mutex>
#include <vector>

namespace ssd::llama {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<LlamaModel>> models; // the latest first, so a head before its target
};

Registry& live() {
  static Registry instance;
  return instance;
}

} // namespace

void free_at_exit(const std::shared_ptr<LlamaModel>& model) {
  auto& [mutex, models] = live();
  const std::scoped_lock lock(mutex);
  std::erase_if(models, [](const auto& each) { return each.expired(); });
  models.insert(models.begin(), model);
}

void free_live_models() {
  const std::scoped_lock lock(live().mutex);
  for (const std::weak_ptr<LlamaModel>& each : live().models) {
    if (const std::shared_ptr model = each.lock(); model && !model->free_unless_in_a_pass()) {
      return; // it may be reading an earlier one's weights
    }
  }
}

// The old one is overwritten and not destroyed, because a lost thread may have been changing it.
void forget_live_models() { std::construct_at(&live()); }

} // namespace ssd::llama
