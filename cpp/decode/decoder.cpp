#include "decode/decoder.h"

#include <algorithm>
#include <array>

#include "decode/output/logprobs.h"
#include "decode/sampling/acceptance.h"

namespace ssd {
namespace {

double parameters_of(const Drafts& drafts) {
  double total = 0;
  for (const auto& draft : drafts) {
    total += draft->parameters();
  }
  return total;
}

Mode mode_of(const RoundSettings& round, const Proposal& proposal) {
  if (round.drafting == Drafting::On) {
    return round.layout.overlapped ? Mode::Ssd : Mode::Sd;
  }
  return proposal.size() > 1 ? Mode::Sd : Mode::Ar;
}

OutputToken describe(Token token, std::span<const float> logits, const Request& request,
                     const Vocabulary& vocabulary) {
  OutputToken described;
  described.token = token;
  const auto spelt = request.spellings.find(token);
  described.piece = spelt != request.spellings.end() ? spelt->second : vocabulary.piece(token);
  if (request.logprobs) {
    described.logprobs = log_probabilities(logits, token, *request.logprobs, vocabulary);
    described.logprobs.front().piece = described.piece;
  }
  if (request.wants_logits) {
    described.logits.assign(logits.begin(), logits.end());
  }
  return described;
}

bool has_read_prompt(const Reply& reply) {
  return reply.prompt_tokens_read == length_of(reply.request.prompt);
}

} // namespace

Decoder::Decoder(Model& target, Drafts drafts, const Vocabulary& vocabulary, Clock& clock)
    : target_(target), vocabulary_(vocabulary), clock_(clock), kv_(target),
      drafts_(std::move(drafts)), draft_size_(parameters_of(drafts_) / target.limits().parameters),
      tuner_(draft_size_, target.limits()) {
  kv_.send_states_to([this](Tokens history, SharedState state) {
    active_.lock()->speculator.observe(
        {.history = history, .logits = {}, .state = std::move(state)});
  });
}

void Decoder::run_round(Reply& reply) {
  const RoundSettings round =
      tuner_.next_round(reply.request, reply.speculator.draft_state(), reply.output.tokens_left());
  const Proposal proposal = reply.speculator.speculate(round);
  target_.set_threads(round.layout.target());
  const double begin = clock_.now();
  auto [outcome, tokens] = verify(reply, proposal);
  if (outcome.empty()) {
    return;
  }
  std::vector<Pass> passes = reply.speculator.advance(outcome);
  passes.push_back(
      {Pass::Kind::Verifying, begin, clock_.now(), length_of(proposal), length_of(outcome)});
  const int kept = reply.output.append(std::move(tokens));
  tuner_.observe(passes, target_.held_size());

  Summary& summary = reply.summary;
  ++summary.rounds;
  summary.drafted_tokens += length_of(proposal) - 1;
  summary.accepted_tokens += std::min(kept, length_of(outcome) - 1);
  reply.tokens_by_mode.at(static_cast<int>(mode_of(round, proposal))) += kept;
  if (reply.request.wants_timeline) {
    summary.timeline.insert(summary.timeline.end(), passes.begin(), passes.end());
  }
}

// Evaluates the whole proposal in one pass, then follows it for as long as the target's token at
// each node is one of that node's children.
Decoder::Outcome Decoder::verify(Reply& reply, const Proposal& proposal) {
  const SpeculationOptions& options = reply.request.speculation;
  const Tokens text = reply.output.text();
  if (!kv_.evaluate(text, proposal, reply.cancelled)) {
    return {};
  }
  Path path;
  std::vector<OutputToken> tokens;
  for (auto node = proposal.begin(); node != proposal.end();
       node = std::ranges::find(proposal, path)) {
    std::optional<Guess> guess = reply.speculator.guess_after(path);
    // Top-k acceptance changes the text to save a pass. A guess that was not proposed saves none.
    if (guess && options.acceptance == Acceptance::TopK &&
        std::ranges::count(proposal, joined(path, std::array{guess->token()})) == 0) {
      guess.reset();
    }
    const auto index = static_cast<int>(node - proposal.begin());
    const TargetOutput output{.history = reply.history.with(text, path),
                              .logits = kv_.logits(index),
                              .state = kv_.state(index)};
    path.push_back(verify_token(options, reply.sampler, output.logits, output.history,
                                guess ? &*guess : nullptr));
    tokens.push_back(describe(path.back(), output.logits, reply.request, vocabulary_));
    reply.speculator.observe(output);
  }
  const Tokens accepted = Tokens(path).first(path.size() - 1);
  for (std::size_t i = 0; i < accepted.size(); ++i) {
    tokens[i].origin = reply.speculator.origin_of(accepted.first(i), accepted[i]);
  }
  // A recurrent model may have to go back to a checkpoint and read the accepted tokens again. It
  // does so here, so that the time counts as this proposal's cost.
  if (target_.limits().recurrent) {
    const std::vector<Token> whole = joined(text, accepted);
    kv_.keep(whole);
    kv_.read(whole, reply.cancelled);
  }
  return {.path = std::move(path), .tokens = std::move(tokens)};
}

void Decoder::read_prompt_batch(Reply& reply) {
  const ThreadLayouts& threads = reply.request.threads;
  const Layout layout{.target_threads = threads.target_alone,
                      .draft_threads = threads.layouts.front().draft_threads,
                      .overlapped =
                          threads.draft_reads_early && reply.speculator.can_read_prompt()};
  if (layout.overlapped) {
    reply.speculator.read_prompt_meanwhile(layout.draft());
  }
  target_.set_threads(layout.target());

  const Tokens prompt = reply.request.prompt;
  const auto report = [&](int tokens_read) {
    reply.prompt_tokens_read = tokens_read;
    reply.output.report_prompt(tokens_read);
  };
  if (!reply.prompt_tokens_read) {
    report(reply.summary.cached_prompt_tokens);
  }
  const int end = reply.prompt_tokens_read.value_or(0) + target_.limits().batch;
  if (end < length_of(prompt)) {
    if (kv_.read(prompt.first(end), reply.cancelled)) {
      report(end);
    }
  } else if (auto [first, tokens] = verify(reply, {Path()}); !first.empty()) {
    report(length_of(prompt));
    reply.output.append(std::move(tokens));
    reply.speculator.advance(first);
  }
}

// An allocation may fail between a change to a KV cache and the change to our record of it.
template <class Action> auto Decoder::resetting_if_out_of_memory(Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    reset();
    throw;
  }
}

Summary Decoder::run(ReplyInputs inputs) {
  const std::shared_ptr<Reply> reply = start(std::move(inputs));
  while (step(reply)) {
  }
  return finish(reply);
}

std::shared_ptr<Reply> Decoder::start(ReplyInputs inputs) {
  const ModelLimits limits = target_.limits();
  Request& request = inputs.request;
  check_request(request, limits, draft_size_ > 0);
  request.speculation.lookahead = std::min(request.speculation.lookahead, limits.proposal);
  request.speculation.tree_width = std::min(request.speculation.tree_width, limits.sequences);
  const int length = length_of(request.prompt);
  const int end = length + std::min(request.max_tokens, limits.context - length);
  return std::make_shared<Reply>(std::move(inputs), end, vocabulary_, drafts_, statistics_, clock_);
}

bool Decoder::step(const std::shared_ptr<Reply>& reply) {
  if (reply->output.finished() || reply->cancelled()) {
    return false;
  }
  resetting_if_out_of_memory([&] {
    activate(reply);
    has_read_prompt(*reply) ? run_round(*reply) : read_prompt_batch(*reply);
  });
  return true;
}

Summary Decoder::finish(const std::shared_ptr<Reply>& reply) {
  Summary& summary = reply->summary;
  reply->output.close(summary);
  if (active_.lock() == reply) {
    resetting_if_out_of_memory([&] {
      reply->speculator.finish(reply->output.text());
      kv_.keep(reply->output.text());
    });
    active_ = {};
  }
  reply->speculator.report(summary);
  summary.target_evaluations = reply->evaluations->count;
  const Mode asked = reply->request.speculation.mode;
  const auto busiest =
      std::ranges::max_element(reply->tokens_by_mode) - reply->tokens_by_mode.begin();
  summary.mode = asked == Mode::Auto ? static_cast<Mode>(busiest) : asked;
  return std::move(summary);
}

// Points both models' caches at this reply's text.
void Decoder::activate(const std::shared_ptr<Reply>& reply) {
  if (active_.lock() == reply) {
    return;
  }
  if (const std::shared_ptr<Reply> other = active_.lock()) {
    kv_.keep(other->output.text()); // its accepted tokens may lie on a branch
  }
  deactivate();
  active_ = reply;
  const Tokens text = reply->output.text();
  const Tokens evaluated = text.first(text.size() - 1); // the next pass needs the last for logits
  const int cached = kv_.switch_to(evaluated);
  kv_.count_into(reply->evaluations);
  reply->speculator.resume();
  if (!reply->prompt_tokens_read) {
    reply->summary.cached_prompt_tokens = cached;
  } else if (has_read_prompt(*reply)) {
    kv_.read(evaluated, reply->cancelled); // now, or the tuner would take it for a slow round
  }
}

void Decoder::deactivate() {
  if (const std::shared_ptr<Reply> reply = std::exchange(active_, {}).lock()) {
    reply->speculator.suspend();
  }
}

void Decoder::reset() {
  deactivate();
  kv_.clear();
  tuner_ = Tuner(draft_size_, target_.limits());
  statistics_ = {};
  for (const auto& draft : drafts_) {
    draft->clear_cache();
  }
}

} // namespace ssd
