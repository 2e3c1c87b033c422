#include "llama/engine.h"

#include <algorithm>
#include <stdexcept>

#include "decode/drafts/kinds.h"

namespace ssd::llama {
namespace {

std::optional<VocabularyPair> vocabularies_if_unlike(const LlamaModel& target,
                                                     const LlamaModel* draft) {
  if (draft == nullptr || draft->vocabulary().matches(target.vocabulary())) {
    return std::nullopt;
  }
  return VocabularyPair{.target = target.vocabulary(), .draft = draft->vocabulary()};
}

// A stalled pass can be abandoned only if the target may run beside it.
bool may_be_left_running(const LlamaModel& draft) {
  return draft.weights().is_offloaded() && draft.limits().drafts_ahead;
}

} // namespace

Engine::Engine(std::shared_ptr<LlamaModel> target, const std::shared_ptr<LlamaModel>& draft,
               std::shared_ptr<Model> verifier, PromptStores stores)
    : target_(std::move(target)), draft_model_(draft),
      draft_(draft ? std::make_unique<Watchdog>(draft, may_be_left_running(*draft)) : nullptr),
      verifier_(verifier ? std::move(verifier) : target_), stores_(std::move(stores)),
      decoder_(*verifier_,
               make_drafts(*verifier_, draft_.get(), vocabularies_if_unlike(*target_, draft.get()),
                           {.target = stores_.target.get(), .draft = stores_.draft.get()}),
               target_->vocabulary(), clock_, stores_.target.get()),
      scheduler_(decoder_) {
  target_->give_states_for(draft.get());
}

struct Engine::QueuedRequest {
  std::shared_ptr<Engine> engine; // It comes first, because the other members refer to it.
  ReplyInputs inputs;
  Scheduler::Ticket ticket;
};

std::unique_ptr<ReplyThread> Engine::start(Request request, Sampling sampling) {
  if (draft_model_ && !draft_model_->limits().drafts_ahead &&
      std::ranges::any_of(request.threads.layouts, &Layout::overlapped)) {
    throw std::invalid_argument("this draft cannot run beside its target");
  }
  sampling.grammar = request.grammar;
  const SamplerFactory make_sampler =
      sampler_factory(std::move(sampling), target_->vocabulary(), request.prompt.size());
  std::shared_ptr<QueuedRequest> queued(
      new QueuedRequest{.engine = shared_from_this(),
                        .inputs = {std::move(request), make_sampler(), make_sampler, {}, {}},
                        .ticket = Scheduler::Ticket(scheduler_)});
  return std::make_unique<ReplyThread>(
      [queued = std::move(queued)](const ChunkSink& sink, const Interrupt& cancelled,
                                   const std::function<bool()>& reader_is_behind) {
        queued->inputs.sink = sink;
        queued->inputs.cancelled = cancelled;
        queued->inputs.paused = reader_is_behind;
        return queued->engine->run(*queued);
      });
}

Summary Engine::run(QueuedRequest& queued) {
  const bool coupled = queued.inputs.request.speculation.acceptance == Acceptance::Coupled;
  const auto end_helpers = [](LlamaModel* model) { model->context()->end_helpers(); };
  const std::unique_ptr<LlamaModel, decltype(end_helpers)> target_helpers(target_.get());
  const std::unique_ptr<LlamaModel, decltype(end_helpers)> draft_helpers(draft_model_.get());
  Summary summary = scheduler_.run(queued.ticket, std::move(queued.inputs));
  summary.reproducible = coupled && target_->context()->batch_invariant();
  return summary;
}

} // namespace ssd::llama
