// All the state of one reply. A decoder makes it and advances it, and may have several at once.
#pragma once

#include <array>
#include <exception>
#include <memory>
#include <utility>

#include "decode/cache/kv_tree.h"
#include "decode/output/output.h"
#include "decode/speculation/speculation.h"

namespace ssd {

// What the caller supplies for a reply.
struct ReplyInputs {
  Request request;
  Sampler sampler;                                     // the target's
  SamplerFactory make_sampler;                         // for the drafts
  ChunkSink sink;                                      // must not wait, or every reply would
  Interrupt cancelled;                                 // may be polled from several threads
  std::function<bool()> paused = [] { return false; }; // it sits out steps meanwhile
};

struct Reply : ReplyInputs {
  // `end` is the length that the plain prompt and the reply may reach together.
  Reply(ReplyInputs inputs, int end, int own_slot, KvCache& cache, const Vocabulary& vocabulary,
        const Drafts& drafts, DraftStatistics& statistics, Clock& clock)
      : ReplyInputs(std::move(inputs)), slot(own_slot),
        pictures(request.prompt, request.pictures, end + kMaxDepth), kv(cache, slot, &pictures),
        output(request, end, vocabulary, sink, clock),
        speculation(request, end, vocabulary, start_drafters(drafts), statistics, sampler.noise(),
                    cancelled) {
    kv.evaluations.first_position = pictures.prompt_length();
  }

  [[nodiscard]] Tokens target_text() { return pictures.of(output.text()); }

  [[nodiscard]] bool ended() const { return error || output.finished() || cancelled(); }
  [[nodiscard]] bool has_read_prompt() const {
    return prompt_tokens_read == pictures.prompt_length();
  }
  // Whether it must read before it can join a round: its prompt, or what it lost while set aside.
  [[nodiscard]] bool must_read() {
    return !has_read_prompt() || kv.held() + 1 < length_of(target_text());
  }

  [[nodiscard]] Tally tally() const {
    return {.drafted_tokens = summary.drafted_tokens,
            .accepted_tokens = summary.accepted_tokens,
            .cache_hits = speculation.cache.hits(),
            .cache_misses = speculation.cache.misses()};
  }

  void report_prompt(int tokens_read) {
    if (tokens_read > prompt_tokens_read) {
      prompt_tokens_read = tokens_read;
      output.report_prompt(tokens_read);
    }
  }

  int slot; // in each model's cache
  TargetText pictures;
  KvTree kv;
  Output output;
  Speculation speculation;
  HistoryBuffer history;
  bool has_begun = false;
  bool was_set_aside = false;            // If so, it may have lost cells since its last pass.
  std::optional<int> prompt_tokens_read; // nothing before its first piece
  std::uint64_t read_at = 0;             // the step in which it last read a piece
  std::array<int, 3> tokens_by_mode{};   // in `ar`, `sd` and `ssd` rounds
  Summary summary;
  std::exception_ptr error;

private:
  [[nodiscard]] std::vector<std::unique_ptr<Drafter>> start_drafters(const Drafts& drafts) const {
    std::vector<std::unique_ptr<Drafter>> drafters;
    if (request.speculation.mode != Mode::Ar) {
      for (const auto& draft : drafts) {
        drafters.push_back(draft->start(request, make_sampler, slot));
      }
      std::erase(drafters, nullptr);
    }
    return drafters;
  }
};

using Replies = std::span<Reply* const>;

} // namespace ssd
