// A target and its draft, and the queue of requests for them.
#pragma once

#include <memory>

#include "llama/logits_processor.h"
#include "llama/model.h"
#include "runtime/reply_thread.h"
#include "runtime/scheduler.h"
#include "runtime/watchdog.h"

namespace ssd::llama {

// Each keeps one model's texts, and may be null.
struct PromptStores {
  std::shared_ptr<PromptStore> target;
  std::shared_ptr<PromptStore> draft;
};

// Any thread may call it.
class Engine : public std::enable_shared_from_this<Engine> {
public:
  // `draft` may be null. So may `verifier`, which otherwise runs in the target's place. Nothing
  // else may evaluate with either model, except after reset().
  Engine(std::shared_ptr<LlamaModel> target, const std::shared_ptr<LlamaModel>& draft,
         std::shared_ptr<Model> verifier, PromptStores stores);

  // Returns the most replies that run at once.
  [[nodiscard]] int parallel() const { return decoder_.slots(); }
  // The thread keeps the engine alive until it ends.
  std::unique_ptr<ReplyThread> start(Request request, Sampling sampling);
  void reset(const Interrupt& cancelled) { scheduler_.reset(cancelled); }

private:
  struct QueuedRequest;
  Summary run(QueuedRequest& queued);

  std::shared_ptr<LlamaModel> target_;
  std::shared_ptr<LlamaModel> draft_model_;
  std::unique_ptr<Watchdog> draft_;
  std::shared_ptr<Model> verifier_;
  PromptStores stores_;
  Clock clock_;
  Decoder decoder_;
  Scheduler scheduler_;
};

} // namespace ssd::llama
