// The draft model's work: proposals on demand, and branches for the likely outcomes of one.
#pragma once

#include <vector>

#include "decode/calibration.h"
#include "decode/lookahead.h"
#include "decode/proposal.h"
#include "decode/sampler.h"
#include "decode/sequences.h"

namespace ssd {

struct DraftSettings {
  int lookahead; // most tokens in a proposal
  int branches;  // most outcomes prepared
  int end;       // length of the text at which the reply must stop
  int threads;
};

// For one thread at a time.
class Drafter {
public:
  // The draft guesses only tokens below `target_vocabulary`.
  Drafter(Model& model, const Vocabulary& vocabulary, int target_vocabulary);

  // `sampler` must last until end_reply().
  void begin_reply(Tokens prompt, Sampler& sampler, const DraftSettings& settings);
  void end_reply(Tokens text);
  void reset();

  // Reads ahead, so that the first proposal need not.
  void read_prompt(const Interrupt& interrupt);

  // Moves on to `text`, which extends the last one, and learns from how its guesses fared.
  void advance(Tokens text);
  // A proposal to follow the text. When interrupted, it is what there is so far.
  Proposal propose(const Prices& prices, const Interrupt& interrupt);

  // Plans branches for the likeliest outcomes of verifying `sent` after the text.
  void fan_out(const Proposal& sent, const Interrupt& interrupt);
  // One batched step for the branches that gain most from it. False when none does.
  bool grow(const Prices& prices, const Interrupt& interrupt);
  [[nodiscard]] SpeculationCache cache(const Prices& prices) const;

  [[nodiscard]] std::int64_t evaluations() const { return sequences_.evaluations(); }

private:
  struct Branch {
    Outcome outcome;
    double chance;
    std::vector<Guess> guesses;
    bool forked = false;
  };

  [[nodiscard]] int start_of(const Branch& branch) const;
  [[nodiscard]] int longest_from(int start) const;
  [[nodiscard]] std::span<const Guess> sendable(int start, std::span<const Guess> guesses) const;
  [[nodiscard]] bool can_guess(int start, std::span<const Guess> guesses) const;
  [[nodiscard]] double gain_from_growing(const Branch& branch, const Prices& prices) const;
  void write_text(const Branch& branch, std::vector<Token>& text) const;
  bool guess_next(const Interrupt& interrupt);
  Guess guess_from(int output, Tokens history);

  Model& model_;
  const Vocabulary& vocabulary_;
  ModelLimits limits_;
  int shared_vocabulary_;
  Sequences sequences_;
  Calibration calibration_;
  Timings step_timings_;

  Sampler* sampler_ = nullptr;
  DraftSettings settings_{};
  std::size_t prompt_length_ = 0;
  std::vector<Token> text_;
  std::vector<Guess> guesses_; // the chain that follows the text
  std::vector<Branch> branches_;
};

} // namespace ssd
