// The reply threads that Python holds, so that they can be stopped when the process exits.
#pragma once

#include <memory>

#include "runtime/reply_thread.h"

namespace ssd::bindings {

// Needs the GIL, and releases it while it waits for the thread.
struct DeleteReplyThread {
  void operator()(ReplyThread* reply) const;
};
using HeldReplyThread = std::unique_ptr<ReplyThread, DeleteReplyThread>;

HeldReplyThread hold(std::unique_ptr<ReplyThread> reply);
// Cancels them all, and waits some seconds at most for each.
bool stop_reply_threads(); // false if one would not stop
// For a child of fork(), which has none of those threads.
void forget_reply_threads();

} // namespace ssd::bindings
