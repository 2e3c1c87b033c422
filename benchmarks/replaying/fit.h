// Fits the priors of the calibration to the guesses that were made in replayed rounds.
#pragma once

#include <unordered_map>

#include "decode/drafts/draft.h"
#include "decode/tuning/calibration.h"

namespace ssd::benchmarks {

class Fit {
public:
  // Wraps each instant draft, so that all guesses are noted here.
  void listen_to(Drafts& drafts);
  // Marks the guesses of one reply right or wrong.
  void end_reply(Tokens text);
  void print() const;

  using Notes = std::unordered_map<std::uint64_t, Evidence>; // by the hash of the text before
  struct Sample {
    Coefficients features;
    bool right;
  };

private:
  void add(const Guess& guess, std::span<const Guess> instant, Token truth);

  Notes notes_;
  std::map<const DraftKind*, std::vector<Sample>> samples_;
  std::vector<int> ranks_; // of the target's token in each stepped guess; -1 if it was absent
};

} // namespace ssd::benchmarks
