// All the state of one reply. A decoder makes it and advances it, and may have several at once.
#pragma once

#include <array>
#include <memory>
#include <utility>

#include "decode/cache/kv_tree.h"
#include "decode/output/output.h"
#include "decode/sampling/history_buffer.h"
#include "decode/speculation/speculator.h"

namespace ssd {

// What the caller supplies for a reply.
struct ReplyInputs {
  Request request;
  Sampler sampler;             // the target's
  SamplerFactory make_sampler; // for the drafts
  ChunkSink sink;
  Interrupt cancelled; // may be polled from several threads
};

struct Reply : ReplyInputs {
  // `end` is the length that the prompt and the reply may reach together.
  Reply(ReplyInputs inputs, int end, const Vocabulary& vocabulary, const Drafts& drafts,
        DraftStatistics& statistics, Clock& clock)
      : ReplyInputs(std::move(inputs)), output(request, end, vocabulary, sink, clock),
        speculator(request, end, vocabulary, start_drafters(drafts), statistics, clock, cancelled) {
  }

  Output output;
  Speculator speculator;
  HistoryBuffer history;
  std::optional<int> prompt_tokens_read; // nothing before its first step
  std::array<int, 3> tokens_by_mode{};   // in `ar`, `sd` and `ssd` rounds
  std::shared_ptr<EvaluationCounter> evaluations =
      std::make_shared<EvaluationCounter>(length_of(request.prompt));
  Summary summary;

private:
  [[nodiscard]] std::vector<std::unique_ptr<Drafter>> start_drafters(const Drafts& drafts) const {
    std::vector<std::unique_ptr<Drafter>> drafters;
    if (request.speculation.mode != Mode::Ar) {
      for (const auto& draft : drafts) {
        drafters.push_back(draft->start(request, make_sampler));
      }
      std::erase(drafters, nullptr);
    }
    return drafters;
  }
};

} // namespace ssd
