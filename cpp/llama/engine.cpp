#include "llama/engine.h"

#include <chrono>

namespace ssd::llama {

Engine::Engine(std::shared_ptr<LlamaModel> target, std::shared_ptr<LlamaModel> draft,
               std::shared_ptr<Model> verifier)
    : target_(std::move(target)), draft_(std::move(draft)), verifier_(std::move(verifier)),
      decoder_(*verifier_, draft_.get(), target_->vocabulary(), clock_) {}

std::unique_ptr<Generation> Engine::start(Request request, const Sampling& sampling) {
  return std::make_unique<Generation>(
      [self = shared_from_this(), request = std::move(request),
       sampling](const ChunkSink& sink, const Interrupt& cancelled) {
        return self->run(request, sampling, sink, cancelled);
      });
}

void Engine::reset() {
  const std::scoped_lock turn(turn_);
  decoder_.reset();
}

Summary Engine::run(const Request& request, const Sampling& sampling, const ChunkSink& sink,
                    const Interrupt& cancelled) {
  const Stopwatch waiting;
  std::unique_lock turn(turn_, std::defer_lock);
  while (!turn.try_lock_for(std::chrono::milliseconds(20))) {
    if (cancelled()) {
      return {};
    }
  }
  const double waited = waiting.seconds();

  Samplers samplers{.target = make_sampler(sampling, target_->vocabulary()),
                    .draft = make_sampler(sampling, target_->vocabulary())};
  Summary summary = decoder_.run(request, samplers, sink, cancelled);
  summary.first_token_seconds += waited;
  summary.last_token_seconds += waited;
  summary.reproducible =
      target_->batch_invariant() && request.strategy.acceptance == Acceptance::Coupled;
  return summary;
}

} // namespace ssd::llama
