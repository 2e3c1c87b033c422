#include "decode/decoder.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace ssd {
namespace {

// While other replies wait to decode, a prefill takes only this fraction of a batch.
constexpr int kPiecesInABatch = 4;

double parameters_of(const Drafts& drafts) {
  double total = 0;
  for (const auto& draft : drafts) {
    total += draft->parameters();
  }
  return total;
}

int slots_of(const ModelLimits& target, const Drafts& drafts) {
  int slots = target.replies;
  for (const auto& draft : drafts) {
    slots = std::min(slots, draft->slots());
  }
  return slots;
}

std::vector<Speculation*> speculations_of(Replies replies) {
  std::vector<Speculation*> speculations(replies.size());
  std::ranges::transform(replies, speculations.begin(),
                         [](Reply* reply) { return &reply->speculation; });
  return speculations;
}

Mode mode_of(const Reply& reply, const RoundSettings& round, const Proposal& proposal) {
  if (reply.speculation.drafts) {
    return round.layout.overlapped ? Mode::Ssd : Mode::Sd;
  }
  return proposal.size() > 1 ? Mode::Sd : Mode::Ar;
}

} // namespace

Decoder::Decoder(Model& target, Drafts drafts, const Vocabulary& vocabulary, Clock& clock,
                 PromptStore* store)
    : target_(target), limits_(target.limits()), vocabulary_(vocabulary), clock_(clock),
      cache_(target, store), drafts_(std::move(drafts)), slots_(slots_of(limits_, drafts_)),
      draft_size_(parameters_of(drafts_) / limits_.parameters), tuner_(draft_size_, limits_),
      speculator_(drafts_, statistics_, clock), verifier_(limits_, vocabulary, speculator_) {}

void Decoder::run_round(Replies replies) {
  const std::vector<Speculation*> speculations = speculations_of(replies);
  // Each reply needs a column for its last token, and each slot keeps a sequence.
  const int most_proposed =
      std::min(limits_.proposal + 1 - length_of(replies), kMaxSequences - limits_.replies);
  const RoundSettings round = speculator_.next_round(speculations, tuner_);
  const std::vector<Proposal> proposals = speculator_.speculate(speculations, round, most_proposed);
  target_.set_threads(round.layout.target());
  Pass pass{.kind = Pass::Kind::Verifying, .begin = clock_.now(), .end = 0, .tokens = 0};
  std::vector<Outcome> outcomes = verifier_.verify(replies, proposals);
  std::vector<Pass> passes = advance(replies, outcomes);
  pass.end = clock_.now();
  for (std::size_t index = 0; index < replies.size(); ++index) {
    pass.tokens += length_of(proposals[index]);
    pass.kept += length_of(outcomes[index].path);
  }
  if (pass.kept == 0) {
    return;
  }
  passes.push_back(pass);
  tuner_.observe(passes, target_.held_size());

  for (std::size_t index = 0; index < replies.size(); ++index) {
    Reply& reply = *replies[index];
    auto& [path, tokens] = outcomes[index];
    if (path.empty()) {
      continue;
    }
    Summary& summary = reply.summary;
    ++summary.rounds;
    summary.drafted_tokens += length_of(proposals[index]) - 1;
    const int kept = reply.output.append(std::move(tokens), reply.tally());
    summary.accepted_tokens += std::min(kept, length_of(path) - 1);
    reply.tokens_by_mode.at(static_cast<int>(mode_of(reply, round, proposals[index]))) += kept;
    if (reply.request.wants_timeline) {
      summary.timeline.insert(summary.timeline.end(), passes.begin(), passes.end());
    }
  }
}

std::vector<Pass> Decoder::advance(Replies replies, std::span<const Outcome> outcomes) {
  std::vector<Path> paths(outcomes.size());
  std::ranges::transform(outcomes, paths.begin(), &Outcome::path);
  return speculator_.advance(speculations_of(replies), paths);
}

void Decoder::read_piece(Reply& reply, bool others_wait) {
  const ThreadLayouts& threads = reply.request.threads;
  const Layout layout{.target_threads = threads.target_alone,
                      .draft_threads = threads.layouts.front().draft_threads,
                      .overlapped = threads.draft_reads_early && !others_wait &&
                                    speculator_.can_read_prompt(reply.speculation)};
  if (layout.overlapped) {
    speculator_.read_prompts_meanwhile(layout.draft());
  }
  target_.set_threads(layout.target());

  const Tokens text = reply.target_text();
  if (!reply.prompt_tokens_read) {
    reply.kv.restore(all_but_last(text), reply.cancelled);
  }
  const int held = reply.kv.held();
  const int piece = others_wait ? limits_.batch / kPiecesInABatch : limits_.batch;
  const int end = reply.pictures.end_of_pass(held, held + piece);
  if (reply.has_read_prompt()) {
    reply.kv.read(text.first(std::min(end, length_of(text) - 1)), reply.cancelled);
    return;
  }
  reply.summary.cached_prompt_tokens += std::max(0, held - reply.prompt_tokens_read.value_or(0));
  reply.report_prompt(held);
  if (end >= length_of(text)) {
    read_last_piece(reply, layout);
  } else if (reply.kv.read(text.first(end), reply.cancelled)) {
    reply.report_prompt(end);
    reply.kv.save_prefill(text);
  }
}

void Decoder::read_last_piece(Reply& reply, const Layout& layout) {
  const std::array alone{&reply};
  std::vector<Outcome> first = verifier_.verify(alone, std::array{Proposal{Path()}});
  if (first.front().path.empty()) {
    return;
  }
  reply.report_prompt(reply.pictures.prompt_length());
  if (reply.request.max_tokens > 0) {
    advance(alone, first);
    reply.output.append(std::move(first.front().tokens));
  } else {
    speculator_.read_prompts({.count = layout.draft_threads});
    reply.output.end_with_no_token();
  }
  reply.kv.save_prefill(reply.pictures.of(reply.request.prompt));
}

// Returns the replies that can run, the oldest first. One whose text does not fit beside the older
// ones' is set aside, and gives up cells as they need them.
std::vector<Reply*> Decoder::schedule() {
  for (const auto& reply : replies_) {
    reply->kv.release();
  }
  std::vector<Reply*> running;
  for (const auto& reply : replies_) {
    const Tokens text = reply->target_text();
    const Tokens evaluated = all_but_last(text); // The next pass needs the last for logits.
    const bool wants_to_run = !reply->ended() && !reply->paused();
    if (wants_to_run && !std::exchange(reply->has_begun, true)) {
      reply->kv.switch_to(evaluated);
    } else if (wants_to_run && (reply->was_set_aside || !reply->has_read_prompt())) {
      reply->kv.borrow(evaluated); // Other replies may have added to its cells, or taken some.
    }
    if (wants_to_run && reply->kv.reserve(text)) {
      running.push_back(reply.get());
    } else if (reply->has_begun) {
      reply->was_set_aside = true;
      reply->kv.keep(text);
    }
  }
  return running;
}

// Runs one chunk of a prefill, or one round of decoding. While there is work of both kinds they
// alternate, and the replies that are in prefill take turns.
bool Decoder::step() {
  std::vector<Reply*> involved;
  try {
    const std::vector<Reply*> running = schedule();
    speculator_.set_batch(speculations_of(running));
    Reply* reader = nullptr;
    for (Reply* reply : running) {
      if (!reply->must_read()) {
        involved.push_back(reply);
      } else if (reader == nullptr || reply->read_at < reader->read_at) {
        reader = reply;
      }
    }
    const bool others_wait = !involved.empty();
    has_just_read_ = reader != nullptr && !(has_just_read_ && others_wait);
    if (has_just_read_) {
      involved = {reader};
      reader->read_at = ++steps_;
      read_piece(*reader, others_wait);
    } else if (others_wait) {
      run_round(involved);
    }
    for (Reply* reply : involved) {
      reply->was_set_aside = false;
    }
    return !running.empty();
  } catch (const std::runtime_error&) { // A pass failed, and the cache has undone it.
    for (Reply* reply : involved) {
      reply->error = std::current_exception();
    }
    if (!involved.empty()) {
      return true;
    }
    fail_all();
  } catch (...) {
    fail_all();
  }
  return true;
}

// An allocation may fail between a change to a KV cache and the change to our record of it.
void Decoder::fail_all() {
  for (const auto& reply : replies_) {
    reply->error = std::current_exception();
  }
  forget_texts();
}

Summary Decoder::run(ReplyInputs inputs) {
  Reply& reply = start(std::move(inputs));
  while (!reply.ended()) {
    step();
  }
  return finish(reply);
}

Reply& Decoder::start(ReplyInputs inputs) {
  Request& request = inputs.request;
  check_request(request, limits_, draft_size_ > 0);
  request.speculation.lookahead = std::min(request.speculation.lookahead, limits_.proposal);
  request.speculation.tree_width = std::min(request.speculation.tree_width, limits_.sequences);
  const int length = length_of(request.prompt);
  const int room = limits_.context - length - picture_tokens(request.pictures);
  const int end = length + std::min(request.max_tokens, room);

  int slot = 0;
  while (std::ranges::any_of(replies_, [&](const auto& other) { return other->slot == slot; })) {
    ++slot;
  }
  if (slot == slots_) {
    throw std::logic_error("the decoder has no free slot");
  }
  speculator_.pause();
  auto reply = std::make_unique<Reply>(std::move(inputs), end, slot, cache_, vocabulary_, drafts_,
                                       statistics_, clock_);
  reply->kv.send_states_to([this, &own = *reply](Tokens history, SharedState state) {
    if (const auto plain = own.pictures.plain_before(own.output.text(), length_of(history))) {
      speculator_.observe(own.speculation,
                          {.history = *plain, .logits = {}, .state = std::move(state)});
    }
  });
  return *replies_.emplace_back(std::move(reply));
}

Summary Decoder::finish(Reply& ended) {
  const auto place = std::ranges::find(replies_, &ended, &std::unique_ptr<Reply>::get);
  const std::unique_ptr<Reply> reply = std::move(*place);
  replies_.erase(place);
  try {
    speculator_.finish(reply->speculation, reply->output.text());
    if (reply->has_begun) {
      reply->kv.finish(reply->target_text());
    }
  } catch (...) {
    forget_texts();
    throw;
  }
  if (reply->error) {
    std::rethrow_exception(reply->error);
  }

  Summary& summary = reply->summary;
  reply->output.close(summary);
  reply->speculation.report(summary);
  summary.target_evaluations = reply->kv.evaluations.count;
  const Mode asked = reply->request.speculation.mode;
  const auto busiest =
      std::ranges::max_element(reply->tokens_by_mode) - reply->tokens_by_mode.begin();
  summary.mode = asked == Mode::Auto ? static_cast<Mode>(busiest) : asked;
  return std::move(summary);
}

void Decoder::forget_texts() {
  speculator_.clear();
  cache_.clear();
}

void Decoder::reset() {
  forget_texts();
  statistics_ = {};
  tuner_ = Tuner(draft_size_, limits_);
}

} // namespace ssd
