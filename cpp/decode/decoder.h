// The decoding loop, the paper's Algorithm 1. It is the same in every mode, and for any number of
// replies: they share each pass, and join and leave between steps.
#pragma once

#include <memory>

#include "decode/verifier.h"

namespace ssd {

// Holds what replies share: the models' caches, and what has been learnt about costs and drafts.
// For one thread at a time.
class Decoder {
public:
  // `store` keeps the target's texts, and may be null.
  Decoder(Model& target, Drafts drafts, const Vocabulary& vocabulary, Clock& clock,
          PromptStore* store = nullptr);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // The most replies that it can hold. Safe for any thread.
  [[nodiscard]] int slots() const { return slots_; }

  // A whole reply: start(), step() until it has ended, and finish().
  Summary run(ReplyInputs inputs);

  // Needs a free slot. Throws std::invalid_argument for a bad request.
  Reply& start(ReplyInputs inputs);
  // Reads one piece of a prompt, or runs one round. False if no reply could run. A failure ends the
  // replies that it touches.
  bool step();
  // Destroys the reply, and leaves its text cached for a prompt that begins with it. Throws what
  // made it fail.
  Summary finish(Reply& ended);

  // Forgets what was cached and learnt. Replies go on, and read their texts again.
  void reset();
  // The listener lasts until a reset.
  void listen(Calibration::Listener listener) {
    statistics_.calibration.set_listener(std::move(listener));
  }

private:
  std::vector<Reply*> schedule();
  void read_piece(Reply& reply, bool others_wait);
  void read_last_piece(Reply& reply, const Layout& layout);
  void run_round(Replies replies);
  std::vector<Pass> advance(Replies replies, std::span<const Outcome> outcomes);
  // With the exception that is being handled.
  void fail_all();
  void forget_texts();

  Model& target_;
  ModelLimits limits_;
  const Vocabulary& vocabulary_;
  Clock& clock_;
  KvCache cache_;
  Drafts drafts_;
  int slots_;
  double draft_size_; // the stepped draft's parameters over the target's, or zero
  Tuner tuner_;
  DraftStatistics statistics_;
  std::vector<std::unique_ptr<Reply>> replies_; // the oldest first
  Speculator speculator_;                       // after them, because its thread uses them
  Verifier verifier_;
  std::uint64_t steps_ = 0;
  bool has_just_read_ = false;
};

} // namespace ssd
