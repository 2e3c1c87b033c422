// The decoding loop, the paper's Algorithm 1. It is the same in every mode.
#pragma once

#include <memory>

#include "decode/reply.h"

namespace ssd {

// Holds what replies share: the models' caches, and what has been learnt about costs and drafts.
// For one thread at a time.
class Decoder {
public:
  Decoder(Model& target, Drafts drafts, const Vocabulary& vocabulary, Clock& clock);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // A whole reply: start(), step() until it is false, and finish().
  Summary run(ReplyInputs inputs);

  // The reply must not outlive the decoder. Throws std::invalid_argument for a bad request.
  std::shared_ptr<Reply> start(ReplyInputs inputs);
  // Reads one batch of the prompt, or runs one round. False once the reply has ended. The steps of
  // several replies may alternate; each switch reads again what the prefix cache could not keep.
  bool step(const std::shared_ptr<Reply>& reply);
  // Leaves the text cached, for a prompt that begins with it.
  Summary finish(const std::shared_ptr<Reply>& reply);

  // Forgets what was cached and learnt.
  void reset();

private:
  // The accepted tokens, then the target's own. Empty if the reply was cancelled.
  struct Outcome {
    Path path;
    std::vector<OutputToken> tokens;
  };

  void activate(const std::shared_ptr<Reply>& reply);
  void deactivate();
  void read_prompt_batch(Reply& reply);
  void run_round(Reply& reply);
  Outcome verify(Reply& reply, const Proposal& proposal);
  template <class Action> auto resetting_if_out_of_memory(Action action);

  Model& target_;
  const Vocabulary& vocabulary_;
  Clock& clock_;
  KvTree kv_;
  Drafts drafts_;
  double draft_size_; // the stepped draft's parameters over the target's, or zero
  Tuner tuner_;
  DraftStatistics statistics_;
  std::weak_ptr<Reply> active_; // the reply whose text the caches hold
};

} // namespace ssd
