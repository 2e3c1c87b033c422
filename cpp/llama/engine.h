// A target and its draft, shared by callers who take turns.
#pragma once

#include <memory>

#include "decode/decoder.h"
#include "llama/logits_processor.h"
#include "llama/model.h"
#include "runtime/reply_thread.h"
#include "runtime/request_queue.h"
#include "runtime/watchdog.h"

namespace ssd::llama {

// Safe for any thread.
class Engine : public std::enable_shared_from_this<Engine> {
public:
  // `draft` may be null. Nothing else may evaluate with either model, except after reset().
  Engine(const std::shared_ptr<LlamaModel>& target, const std::shared_ptr<LlamaModel>& draft)
      : Engine(target, draft, target) {}
  // `verifier` runs in the target's place.
  Engine(std::shared_ptr<LlamaModel> target, const std::shared_ptr<LlamaModel>& draft,
         std::shared_ptr<Model> verifier);

  // The generation keeps the engine alive until it ends. Throws BadGrammar.
  std::unique_ptr<ReplyThread> start(Request request, const Sampling& sampling);
  void reset();

private:
  struct Job;
  Summary run(Job& job, const ChunkSink& sink, const Interrupt& cancelled);

  std::shared_ptr<LlamaModel> target_;
  std::unique_ptr<Watchdog> draft_;
  std::shared_ptr<Model> verifier_;
  RequestQueue queue_;
  Clock clock_;
  Decoder decoder_;
};

} // namespace ssd::llama
