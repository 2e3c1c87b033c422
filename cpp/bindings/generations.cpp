#include "bindings/generations.h"

#include <mutex>
#include <set>

#include "bindings/gil.h"

namespace ssd::bindings {
namespace {

struct Register {
  std::mutex mutex;
  std::set<Generation*> generations;
};

Register& held() {
  static Register instance;
  return instance;
}

} // namespace

void DeleteGeneration::operator()(Generation* generation) const {
  const ReleasedGil without_gil;
  const std::unique_ptr<Generation> last_owner(generation);
  const std::scoped_lock lock(held().mutex);
  held().generations.erase(generation);
}

HeldGeneration hold(std::unique_ptr<Generation> generation) {
  const std::scoped_lock lock(held().mutex);
  held().generations.insert(generation.get());
  return HeldGeneration(generation.release());
}

void stop_generations() {
  const std::scoped_lock lock(held().mutex);
  for (Generation* generation : held().generations) {
    generation->cancel();
  }
  for (Generation* generation : held().generations) {
    generation->wait(std::chrono::seconds(5));
  }
}

} // namespace ssd::bindings
