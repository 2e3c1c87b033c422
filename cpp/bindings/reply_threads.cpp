#include "bindings/reply_threads.h"

#include <mutex>
#include <set>

#include "bindings/gil.h"

namespace ssd::bindings {
namespace {

struct Register {
  std::mutex mutex;
  std::set<ReplyThread*> generations;
};

Register& held() {
  static Register instance;
  return instance;
}

} // namespace

void DeleteReplyThread::operator()(ReplyThread* generation) const {
  const ReleasedGil without_gil;
  const std::unique_ptr<ReplyThread> last_owner(generation);
  const std::scoped_lock lock(held().mutex);
  held().generations.erase(generation);
}

HeldReplyThread hold(std::unique_ptr<ReplyThread> generation) {
  const std::scoped_lock lock(held().mutex);
  held().generations.insert(generation.get());
  return HeldReplyThread(generation.release());
}

void stop_reply_threads() {
  const std::scoped_lock lock(held().mutex);
  for (ReplyThread* generation : held().generations) {
    generation->cancel();
  }
  for (ReplyThread* generation : held().generations) {
    generation->wait(std::chrono::seconds(5));
  }
}

} // namespace ssd::bindings
