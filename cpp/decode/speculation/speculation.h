// One reply's drafters, and all that they have guessed.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "decode/sampling/history_buffer.h"
#include "decode/speculation/candidates.h"
#include "decode/speculation/speculation_cache.h"
#include "decode/tuning/tuner.h"

namespace ssd {

// The paths to the nodes of a tree. The first is the root's, which is empty.
using Proposal = std::vector<Path>;

// Whether the target waits for the stepped draft to improve a reply's proposal.
enum class Wait : std::uint8_t { No, IfItPays, AtLeastOneStep };

// While it is in a Speculator's batch, it is used only under the DraftRunner's lock.
struct Speculation {
  // `end` is the length of text at which the reply must stop.
  Speculation(const Request& request, int end, const Vocabulary& vocabulary,
              std::vector<std::unique_ptr<Drafter>> all_drafters, DraftStatistics& statistics,
              const SharedNoise& noise, const Interrupt& is_cancelled);

  [[nodiscard]] bool can_draft() const;
  [[nodiscard]] int block() const { return stepped != nullptr ? stepped->block() : 0; }
  [[nodiscard]] int backlog() const { return length_of(tree.text()) - tokens_read; }
  [[nodiscard]] bool far_behind() const { return backlog() > kMaxLookahead + 2; }
  [[nodiscard]] Backlog backlog_and_rest() const {
    return {.tokens = backlog(), .tokens_left = end - length_of(tree.text())};
  }
  // Which draft proposed `token` after `path`.
  Origin origin_of(Tokens path, Token token);
  void report(Summary& summary) const;

  const Request& request;
  int end;
  const Interrupt& cancelled;
  std::vector<std::unique_ptr<Drafter>> drafters;
  SteppedDrafter* stepped; // one of those, or null
  GuessTree tree;
  SpeculationCache cache;
  Candidates candidates;

  int tokens_read = 0;      // by the stepped draft
  std::string failure;      // why that gave up, if it did
  HistoryBuffer step_text;  // a step's copy of the text, because the tree's grows meanwhile
  bool was_resumed = false; // ever

  // Of the present round.
  bool drafts = false; // the stepped draft works for it
  Wait wait = Wait::No;
  int fewest = 0; // tokens to propose even at a loss, if there are any
  int most = 0;
};

using Speculations = std::span<Speculation* const>;

} // namespace ssd
