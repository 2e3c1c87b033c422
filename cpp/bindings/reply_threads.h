// The generations that Python holds.
#pragma once

#include <memory>

#include "runtime/reply_thread.h"

namespace ssd::bindings {

// Needs the GIL, and lets go of it while it waits for the generation's thread.
struct DeleteReplyThread {
  void operator()(ReplyThread* generation) const;
};
using HeldReplyThread = std::unique_ptr<ReplyThread, DeleteReplyThread>;

HeldReplyThread hold(std::unique_ptr<ReplyThread> generation);
// Cancels them all, and waits some seconds at most for each.
void stop_reply_threads();

} // namespace ssd::bindings
