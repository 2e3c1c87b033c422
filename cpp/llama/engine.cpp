#include "llama/engine.h"

namespace ssd::llama {

Engine::Engine(std::shared_ptr<LlamaModel> target, const std::shared_ptr<LlamaModel>& draft,
               std::shared_ptr<Model> verifier)
    : target_(std::move(target)),
      draft_(draft ? std::make_unique<Watchdog>(draft, draft->is_offloaded()) : nullptr),
      verifier_(std::move(verifier)),
      decoder_(*verifier_, draft_.get(), target_->vocabulary(), clock_) {}

struct Engine::Job {
  std::shared_ptr<Engine> engine; // first, because the rest refers to it
  Stopwatch waiting;
  Samplers samplers;
  Request request;
  RequestQueue::Ticket ticket;
};

std::unique_ptr<ReplyThread> Engine::start(Request request, const Sampling& sampling) {
  const auto sampler = [&] {
    return make_sampler(sampling, target_->vocabulary(), request.prompt.size());
  };
  std::shared_ptr<Job> job(new Job{.engine = shared_from_this(),
                                   .waiting = {},
                                   .samplers = {.target = sampler(), .draft = sampler()},
                                   .request = std::move(request),
                                   .ticket = RequestQueue::Ticket(queue_)});
  const RequestQueue::Ticket& ticket = job->ticket;
  return std::make_unique<ReplyThread>(
      [job = std::move(job)](const ChunkSink& sink, const Interrupt& cancelled) {
        return job->engine->run(*job, sink, cancelled);
      },
      [&ticket] { return ticket.others_wait(); });
}

void Engine::reset() {
  if (const RequestQueue::Ticket ticket(queue_); ticket.await([] { return false; })) {
    decoder_.reset();
  }
}

Summary Engine::run(Job& job, const ChunkSink& sink, const Interrupt& cancelled) {
  if (!job.ticket.await(cancelled)) {
    return {};
  }
  const double waited = job.waiting.seconds();
  Summary summary = decoder_.run(job.request, job.samplers, sink, cancelled);
  summary.first_token_seconds += waited;
  summary.last_token_seconds += waited;
  summary.reproducible =
      target_->batch_invariant() && job.request.speculation.acceptance == Acceptance::Coupled;
  return summary;
}

} // namespace ssd::llama
