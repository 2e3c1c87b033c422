// The decoding loop, the same in every mode.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "decode/drafter.h"
#include "decode/reply.h"
#include "decode/request.h"
#include "decode/speculator.h"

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
  Decoder(Model& target, Model* draft, const Vocabulary& vocabulary);

  // `cancelled` may be polled from several threads. Throws std::invalid_argument for a request
  // that cannot be run.
  Summary run(const Request& request, Samplers& samplers, const ChunkSink& sink,
              const Interrupt& cancelled);
  // Forgets what was cached and learnt.
  void reset();

private:
  void check(const Request& request) const;
  void read_prompt(const Request& request, Reply& reply, Sampler& sampler, Drafter* drafter,
                   const Interrupt& cancelled);
  void run_rounds(Reply& reply, Speculator& speculator, Sampler& sampler, CostModel& costs,
                  Summary& summary, const Interrupt& cancelled);
  std::vector<Token> verify(Tokens text, Tokens proposal, Sampler& sampler,
                            const Interrupt& cancelled);

  Model& target_;
  const Vocabulary& vocabulary_;
  Sequences sequences_;
  std::optional<Drafter> drafter_;
  std::array<CostModel, 3> costs_; // by mode, since each has its own threads and pace
};

} // namespace ssd
