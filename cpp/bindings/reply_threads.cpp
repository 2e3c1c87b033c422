#include "bindings/reply_threads.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "bindings/gil.h"

namespace ssd::bindings {
namespace {

struct Registry {
  std::mutex mutex;
  std::set<ReplyThread*> replies;
};

Registry& held() {
  static Registry instance;
  return instance;
}

} // namespace

void DeleteReplyThread::operator()(ReplyThread* reply) const {
  if (reply->inherited()) {
    return;
  }
  const ReleasedGil without_gil;
  const std::unique_ptr<ReplyThread> last_owner(reply);
  const std::scoped_lock lock(held().mutex);
  held().replies.erase(reply);
}

HeldReplyThread hold(std::unique_ptr<ReplyThread> reply) {
  const std::scoped_lock lock(held().mutex);
  held().replies.insert(reply.get());
  return HeldReplyThread(reply.release());
}

bool stop_reply_threads() {
  const std::scoped_lock lock(held().mutex);
  for (ReplyThread* reply : held().replies) {
    reply->cancel();
  }
  return std::ranges::all_of(
      held().replies, [](ReplyThread* reply) { return reply->wait(std::chrono::seconds(5)); });
}

// The old one is overwritten and not destroyed, because a lost thread may have been changing it.
void forget_reply_threads() { std::construct_at(&held()); }

} // namespace ssd::bindings
