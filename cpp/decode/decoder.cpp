#include "decode/decoder.h"

#include <algorithm>
#include <future>
#include <stdexcept>

#include "decode/async_speculator.h"

namespace ssd {
namespace {

std::unique_ptr<Speculator> make_speculator(Mode mode, Drafter* drafter,
                                            const Interrupt& cancelled) {
  if (drafter == nullptr) {
    return std::make_unique<Speculator>();
  }
  if (mode == Mode::Async) {
    return std::make_unique<AsyncSpeculator>(*drafter, cancelled);
  }
  return std::make_unique<SerialSpeculator>(*drafter, cancelled);
}

} // namespace

Decoder::Decoder(Model& target, Model* draft, const Vocabulary& vocabulary)
    : target_(target), vocabulary_(vocabulary), sequences_(target, 0) {
  if (draft != nullptr) {
    drafter_.emplace(*draft, vocabulary, target.limits().vocabulary);
  }
}

void Decoder::run_rounds(Reply& reply, Speculator& speculator, Sampler& sampler, CostModel& costs,
                         Summary& summary, const Interrupt& cancelled) {
  while (!reply.finished() && !cancelled()) {
    const Stopwatch round;
    const std::vector<Token> proposal = speculator.speculate(reply.text(), costs.prices());
    const Stopwatch verification;
    const std::vector<Token> outcome = verify(reply.text(), proposal, sampler, cancelled);
    if (outcome.empty()) {
      return;
    }
    if (summary.rounds > 0) { // the first may include the draft's reading of the prompt
      costs.observe(static_cast<int>(proposal.size()), verification.seconds(),
                    static_cast<int>(outcome.size()), round.seconds());
    }
    const int kept = reply.append(outcome);

    ++summary.rounds;
    summary.drafted_tokens += std::ssize(proposal);
    summary.accepted_tokens += std::min<std::int64_t>(kept, std::ssize(outcome) - 1);
  }
}

// The accepted tokens and the target's next; nothing when cancelled.
std::vector<Token> Decoder::verify(Tokens text, Tokens proposal, Sampler& sampler,
                                   const Interrupt& cancelled) {
  std::vector<Token> line(text.begin(), text.end());
  line.insert(line.end(), proposal.begin(), proposal.end());
  std::vector<Token> outcome;
  if (sequences_.read(line, static_cast<int>(proposal.size()) + 1, cancelled)) {
    for (int i = 0;; ++i) {
      outcome.push_back(sampler.pick(sequences_.logits(i), Tokens(line).first(text.size() + i)));
      if (i == std::ssize(proposal) || outcome.back() != proposal[i]) {
        break;
      }
    }
  }
  return outcome;
}

Summary Decoder::run(const Request& request, Samplers& samplers, const ChunkSink& sink,
                     const Interrupt& cancelled) {
  check(request);
  const Tokens prompt = request.prompt;
  const int length = static_cast<int>(prompt.size());
  const int end = length + std::min(request.max_tokens, target_.limits().context - length);
  Reply reply(request, end, vocabulary_, sink);
  Summary summary;

  Drafter* drafter = request.mode != Mode::Plain && drafter_ ? &*drafter_ : nullptr;
  if (drafter != nullptr) {
    drafter->begin_reply(prompt, samplers.draft,
                         {.lookahead = request.lookahead,
                          .branches = request.branches,
                          .end = end,
                          .threads = request.threads.draft});
  }
  sequences_.adopt(prompt.first(length - 1));
  summary.cached_prompt_tokens = static_cast<int>(sequences_.held(kTrunk).size());
  sequences_.count_from(length);
  read_prompt(request, reply, samplers.target, drafter, cancelled);

  target_.set_threads(request.threads.target);
  const std::unique_ptr<Speculator> speculator = make_speculator(request.mode, drafter, cancelled);
  run_rounds(reply, *speculator, samplers.target, costs_.at(static_cast<int>(request.mode)),
             summary, cancelled);
  reply.close(summary);

  const SpeculationReport report = speculator->finish();
  summary.cache_hits = report.cache_hits;
  summary.cache_misses = report.cache_misses;
  summary.draft_failure = report.failure;
  summary.target_evaluations = sequences_.evaluations();
  sequences_.adopt(reply.text());
  if (drafter != nullptr) {
    summary.draft_evaluations = drafter->evaluations();
    drafter->end_reply(reply.text());
  }
  return summary;
}

void Decoder::read_prompt(const Request& request, Reply& reply, Sampler& sampler, Drafter* drafter,
                          const Interrupt& cancelled) {
  // If this fails, so will the first proposal, which reports it.
  std::future<void> early_reading;
  if (drafter != nullptr && request.threads.draft_reads_early) {
    early_reading = std::async(std::launch::async, [&] { drafter->read_prompt(cancelled); });
  }
  target_.set_threads(request.threads.prompt);
  if (const auto first = verify(request.prompt, {}, sampler, cancelled); !first.empty()) {
    reply.append(first);
  }
}

void Decoder::check(const Request& request) const {
  const auto require = [](bool condition, const char* problem) {
    if (!condition) {
      throw std::invalid_argument(problem);
    }
  };
  const ModelLimits limits = target_.limits();
  const auto [prompt, target, draft, early] = request.threads;
  require(!request.prompt.empty() && std::ssize(request.prompt) < limits.context,
          "the prompt is empty or leaves no room for a reply");
  require(std::ranges::all_of(request.prompt,
                              [&](Token token) { return token >= 0 && token < limits.vocabulary; }),
          "the prompt holds a token that the model does not have");
  require(request.mode == Mode::Plain || drafter_, "speculation needs a draft model");
  require(std::min({request.max_tokens, request.lookahead, request.branches, prompt, target,
                    draft}) >= 1 &&
              request.lookahead <= kMaxLookahead && request.branches <= kMaxBranches,
          "a count in the request is out of range");
}

void Decoder::reset() {
  sequences_.clear();
  costs_ = {};
  if (drafter_) {
    drafter_->reset();
  }
}

} // namespace ssd
