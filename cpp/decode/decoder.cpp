#include "decode/decoder.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "decode/output/logprobs.h"

namespace ssd {
namespace {

Mode mode_of(const RoundSettings& plan, const Proposal& proposal) {
  if (plan.drafting == Drafting::On) {
    return plan.layout.overlapped ? Mode::Ssd : Mode::Sd;
  }
  return proposal.size() > 1 ? Mode::Sd : Mode::Ar;
}

SpeculationOptions within(const ModelLimits& limits, SpeculationOptions options) {
  options.lookahead = std::min(options.lookahead, limits.proposal);
  options.tree_width = std::min(options.tree_width, limits.sequences);
  return options;
}

OutputToken describe(Token token, std::span<const float> logits, const Request& request,
                     const Vocabulary& vocabulary) {
  OutputToken pick;
  pick.token = token;
  pick.piece = vocabulary.piece(token);
  if (request.logprobs) {
    pick.logprobs = log_probabilities(logits, token, *request.logprobs, vocabulary);
  }
  if (request.wants_logits) {
    pick.logits.assign(logits.begin(), logits.end());
  }
  return pick;
}

} // namespace

Decoder::Decoder(Model& target, Model* draft, const Vocabulary& vocabulary, Clock& clock)
    : target_(target), vocabulary_(vocabulary), clock_(clock), sequences_(target),
      draft_size_(draft != nullptr ? draft->limits().parameters / target.limits().parameters : 0),
      tuner_(draft_size_, target.limits()) {
  if (draft != nullptr) {
    if (draft->limits().sequences < kMaxSequences) {
      throw std::invalid_argument("a model with a recurrent state cannot be a draft");
    }
    drafter_.emplace(*draft, target.limits().vocabulary);
  }
}

void Decoder::run_rounds(const Job& job) {
  const auto& [request, reply, speculator, sampler, history, cancelled, summary] = job;
  std::array<int, 3> tokens_by_mode{};
  while (!reply.finished() && !cancelled()) {
    const RoundSettings plan = tuner_.plan(request, speculator.draft_state(), reply.room());
    const Proposal proposal = speculator.speculate(plan);
    target_.set_threads(plan.layout.target());
    const double begin = clock_.now();
    auto [outcome, tokens] = verify(job, proposal);
    if (outcome.empty()) {
      break;
    }
    std::vector<Pass> passes = speculator.advance(outcome);
    passes.push_back(
        {Pass::Kind::Verifying, begin, clock_.now(), length_of(proposal), length_of(outcome)});
    const int kept = reply.append(std::move(tokens));
    tuner_.observe(passes);

    ++summary.rounds;
    summary.drafted_tokens += length_of(proposal) - 1;
    summary.accepted_tokens += std::min(kept, length_of(outcome) - 1);
    tokens_by_mode.at(static_cast<int>(mode_of(plan, proposal))) += kept;
    if (request.wants_timeline) {
      summary.timeline.insert(summary.timeline.end(), passes.begin(), passes.end());
    }
  }
  const auto busiest = std::ranges::max_element(tokens_by_mode) - tokens_by_mode.begin();
  summary.mode = request.speculation.mode == Mode::Auto ? static_cast<Mode>(busiest)
                                                        : request.speculation.mode;
}

Decoder::Outcome Decoder::verify(const Job& job, const Proposal& proposal) {
  const SpeculationOptions& options = job.request.speculation;
  const Tokens text = job.reply.text();
  Path outcome;
  std::vector<OutputToken> tokens;
  if (!sequences_.evaluate(text, proposal, job.cancelled)) {
    return {};
  }
  for (auto node = proposal.begin(); node != proposal.end();
       node = std::ranges::find(proposal, outcome)) {
    std::optional<Guess> guess = job.speculator.guess_after(outcome);
    // Leniency towards a token that was not sent would lose quality and save no pass.
    if (guess && options.acceptance == Acceptance::TopK &&
        std::ranges::count(proposal, joined(outcome, std::array{guess->token()})) == 0) {
      guess.reset();
    }
    const std::span<const float> logits =
        sequences_.logits(static_cast<int>(node - proposal.begin()));
    outcome.push_back(verify_token(options, job.sampler, logits, job.history.with(text, outcome),
                                   guess ? &*guess : nullptr));
    tokens.push_back(describe(outcome.back(), logits, job.request, vocabulary_));
  }
  for (std::size_t accepted = 0; accepted + 1 < outcome.size(); ++accepted) {
    tokens[accepted].origin =
        job.speculator.origin_of(Tokens(outcome).first(accepted), outcome[accepted]);
  }
  // Going back to a checkpoint, and reading on from there, is part of what this proposal cost.
  if (target_.limits().sequences == 1) {
    const std::vector<Token> accepted = joined(text, Tokens(outcome).first(outcome.size() - 1));
    sequences_.keep(accepted);
    sequences_.read(accepted, job.cancelled);
  }
  return {.tokens = std::move(outcome), .tokens = std::move(tokens)};
}

Summary Decoder::run(Request request, Samplers& samplers, const ChunkSink& sink,
                     const Interrupt& cancelled) {
  check(request);
  request.speculation = within(target_.limits(), request.speculation);
  try {
    return write_reply(request, samplers, sink, cancelled);
  } catch (const std::bad_alloc&) { // it may have struck between a cache and our record of it
    reset();
    throw;
  }
}

Summary Decoder::write_reply(const Request& request, Samplers& samplers, const ChunkSink& sink,
                             const Interrupt& cancelled) {
  const Tokens prompt = request.prompt;
  const int length = length_of(prompt);
  const int end = length + std::min(request.max_tokens, target_.limits().context - length);
  Reply reply(request, end, vocabulary_, sink, clock_);
  Summary summary;
  summary.cached_prompt_tokens = sequences_.switch_to(prompt.first(length - 1));
  sequences_.count_from(length);

  Drafter* drafter = request.speculation.mode != Mode::Ar && drafter_ ? &*drafter_ : nullptr;
  if (drafter != nullptr) {
    drafter->begin_reply(prompt, request.speculation, samplers.draft);
  }
  Speculator speculator(request, end, vocabulary_, drafter, experience_, clock_, cancelled);
  HistoryBuffer history;
  const Job job{request, reply, speculator, samplers.target, history, cancelled, summary};
  read_prompt(job);
  run_rounds(job);
  reply.close(summary);

  speculator.finish(summary);
  summary.target_evaluations = sequences_.evaluations();
  sequences_.keep(reply.text());
  if (drafter != nullptr) {
    summary.draft_evaluations = drafter->evaluations();
    if (!summary.draft_failure.empty()) {
      drafter->reset();
    }
    drafter->end_reply(reply.text());
  }
  return summary;
}

void Decoder::read_prompt(const Job& job) {
  const ThreadLayouts& threads = job.request.threads;
  const Layout layout{.target_threads = threads.prompt,
                      .draft_threads = threads.layouts.front().draft_threads,
                      .overlapped =
                          threads.draft_reads_early && job.speculator.draft_state().usable};
  if (layout.overlapped) {
    job.speculator.read_prompt_meanwhile(layout.draft());
  }
  target_.set_threads(layout.target());

  const Tokens prompt = job.request.prompt;
  const int batch = target_.limits().batch;
  int read = job.summary.cached_prompt_tokens;
  job.reply.report_prompt(read);
  while ((read += batch) < length_of(prompt)) {
    if (!sequences_.read(prompt.first(read), job.cancelled)) {
      return;
    }
    job.reply.report_prompt(read);
  }
  if (auto [first, tokens] = verify(job, {Path()}); !first.empty()) {
    job.reply.report_prompt(length_of(prompt));
    job.reply.append(std::move(tokens));
    job.speculator.advance(first);
  }
}

void Decoder::check(const Request& request) const {
  const auto require = [](bool condition, const char* problem) {
    if (!condition) {
      throw std::invalid_argument(problem);
    }
  };
  const ModelLimits limits = target_.limits();
  const SpeculationOptions& options = request.speculation;
  const std::vector<Layout>& layouts = request.threads.layouts;
  require(!request.prompt.empty() && length_of(request.prompt) < limits.context,
          "the prompt is empty or leaves no room for a reply");
  require(limits.knows(request.prompt), "the prompt holds a token that the model does not have");
  require(options.mode != Mode::Ssd || drafter_, "that mode needs a draft model");
  require(std::min({request.max_tokens, options.lookahead, options.tree_width, options.branches,
                    options.accept_top_k, request.threads.prompt, length_of(layouts)}) >= 1 &&
              options.lookahead <= kMaxLookahead && options.branches <= kMaxBranches &&
              options.saguaro_c >= 0 && options.saguaro_c <= 1,
          "a number in the request is out of range");
  require(std::ranges::all_of(layouts,
                              [](const Layout& layout) {
                                return std::min(layout.target_threads, layout.draft_threads) >= 1;
                              }),
          "a model has no thread");
  require(options.mode != Mode::Auto || !std::ranges::all_of(layouts, &Layout::overlapped),
          "there is no layout in which the target can run alone");
}

void Decoder::reset() {
  sequences_.clear();
  tuner_ = Tuner(draft_size_, target_.limits());
  experience_ = {};
  if (drafter_) {
    drafter_->reset();
  }
}

} // namespace ssd
