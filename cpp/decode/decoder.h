// The decoding loop, the same in every mode.
#pragma once

#include <optional>

#include "decode/output/output.h"
#include "decode/speculation/speculator.h"

namespace ssd {

// Alike, but each for its own thread.
struct Samplers {
  Sampler target;
  Sampler draft;
};

// For one thread at a time. Both models keep the last text, for a prompt that begins with it.
class Decoder {
public:
  // `draft` may be null.
  Decoder(Model& target, Model* draft, const Vocabulary& vocabulary, Clock& clock);

  // `cancelled` may be polled from several threads. Throws std::invalid_argument for a request
  // that cannot be run.
  Summary run(Request request, Samplers& samplers, const ChunkSink& sink,
              const Interrupt& cancelled);
  // Forgets what was cached and learnt.
  void reset();

private:
  // What belongs to one reply.
  struct Job {
    const Request& request;
    Reply& reply;
    Speculator& speculator;
    Sampler& sampler;
    HistoryBuffer& history;
    const Interrupt& cancelled;
    Summary& summary;
  };

  void check(const Request& request) const;
  Summary write_reply(const Request& request, Samplers& samplers, const ChunkSink& sink,
                      const Interrupt& cancelled);
  void read_prompt(const Job& job);
  void run_rounds(const Job& job);
  // The accepted tokens and the target's next; nothing when cancelled.
  struct Outcome {
    Path tokens;
    std::vector<OutputToken> tokens;
  };
  Outcome verify(const Job& job, const Proposal& proposal);

  Model& target_;
  const Vocabulary& vocabulary_;
  Clock& clock_;
  KvTree sequences_;
  std::optional<Drafter> drafter_;
  double draft_size_ = 0;
  Tuner tuner_;
  Experience experience_;
};

} // namespace ssd
