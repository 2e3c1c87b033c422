#include "decode/verifier.h"

#include <algorithm>
#include <array>

#include "decode/output/logprobs.h"
#include "decode/sampling/acceptance.h"

namespace ssd {
namespace {

constexpr int kMostRejectedShown = 3; // Each costs a look through its logits.

OutputToken describe(Token token, Logits logits, const Request& request,
                     const Vocabulary& vocabulary) {
  OutputToken described;
  described.token = token;
  const auto spelt = request.spellings.find(token);
  described.piece = spelt != request.spellings.end() ? spelt->second : vocabulary.piece(token);
  if (request.logprobs) {
    described.logprobs = log_probabilities(logits.whole(), token, *request.logprobs, vocabulary);
    described.logprobs.front().piece = described.piece;
  }
  if (request.wants_logits) {
    const std::span<const float> row = logits.whole();
    described.logits.assign(row.begin(), row.end());
  }
  return described;
}

bool evaluate(Replies replies, std::span<const Proposal> proposals) {
  Reply& first = *replies.front();
  if (replies.size() == 1) { // only such a pass may also read the end of a prompt
    return first.kv.evaluate(first.target_text(), proposals.front(), first.cancelled);
  }
  const Interrupt all_cancelled = [&] {
    return std::ranges::all_of(replies, [](const Reply* reply) { return reply->cancelled(); });
  };
  for (std::size_t index = 0; Reply* reply : replies) {
    reply->kv.add_to_pass(reply->target_text(), proposals[index++], all_cancelled);
  }
  return first.kv.run_pass(all_cancelled);
}

} // namespace

std::vector<Outcome> Verifier::verify(Replies replies, std::span<const Proposal> proposals) {
  std::vector<Outcome> outcomes(replies.size());
  if (!evaluate(replies, proposals)) {
    return outcomes;
  }
  for (std::size_t index = 0; index < replies.size(); ++index) {
    try {
      outcomes[index] = follow(*replies[index], proposals[index]);
    } catch (const std::runtime_error&) {
      replies[index]->error = std::current_exception();
    }
  }
  return outcomes;
}

// Follows the proposal for as long as the target's token at each node is one of that node's
// children.
Outcome Verifier::follow(Reply& reply, const Proposal& proposal) {
  const SpeculationOptions& options = reply.request.speculation;
  const Tokens text = reply.output.text();
  Path path;
  std::vector<OutputToken> tokens;
  for (auto node = proposal.begin(); node != proposal.end();
       node = std::ranges::find(proposal, path)) {
    std::optional<Guess> guess = speculator_.guess_after(reply.speculation, path);
    // Top-k acceptance changes the text to save a pass. A guess that was not proposed saves none.
    if (guess && options.acceptance == Acceptance::TopK &&
        std::ranges::count(proposal, joined(path, std::array{guess->token()})) == 0) {
      guess.reset();
    }
    const auto index = static_cast<int>(node - proposal.begin());
    const TargetOutput output{.history = reply.history.with(text, path),
                              .logits = reply.kv.logits(index),
                              .state = reply.kv.state(index)};
    LogitsCallback* const callback = reply.request.callback.get();
    const std::optional<std::vector<float>> changed =
        callback != nullptr ? callback->call(output.history, output.logits.whole(), reply.cancelled)
                            : std::nullopt;
    if (callback != nullptr && reply.cancelled()) {
      return {};
    }
    path.push_back(verify_token(options, reply.sampler, changed ? *changed : output.logits,
                                output.history, guess ? &*guess : nullptr));
    tokens.push_back(describe(path.back(), output.logits, reply.request, vocabulary_));
    tokens.back().is_withheld = callback != nullptr && !changed;
    speculator_.observe(reply.speculation, output);
    if (callback != nullptr && reply.output.would_end_with(tokens)) {
      break; // Plain decoding would not call it again.
    }
  }
  const Tokens accepted = all_but_last(path);
  for (std::size_t i = 0; i < accepted.size(); ++i) {
    tokens[i].origin = speculator_.origin_of(reply.speculation, accepted.first(i), accepted[i]);
  }
  show_rejected(reply, proposal, accepted);
  // A recurrent model may have to go back to a checkpoint and read the accepted tokens again. It
  // does so here, so that the time counts as this proposal's cost.
  if (is_recurrent_) {
    const std::vector<Token> whole = joined(reply.target_text(), accepted);
    reply.kv.keep(whole);
    reply.kv.read(whole, reply.cancelled);
  }
  return {.path = std::move(path), .tokens = std::move(tokens)};
}

// The drafts also get the logits of the likeliest nodes below the last that was accepted.
void Verifier::show_rejected(Reply& reply, const Proposal& proposal, Tokens accepted) {
  for (int index = 0, shown = 0; index < length_of(proposal) && shown < kMostRejectedShown;
       ++index) {
    const Path& path = proposal[index];
    if (path.size() > accepted.size() && common_prefix(path, accepted) == length_of(accepted)) {
      speculator_.observe(reply.speculation,
                          {.history = reply.history.with(reply.output.text(), path),
                           .logits = reply.kv.logits(index),
                           .is_rejected = true});
      ++shown;
    }
  }
}

} // namespace ssd
