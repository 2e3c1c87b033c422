// What the draft expects the target to say.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "decode/model.h"

namespace ssd {

inline constexpr int kMaxLookahead = 32;
inline constexpr int kMaxBranches = 32;

// The draft's view of one position.
struct Guess {
  struct Option {
    Token token;
    double chance; // that the target picks it
  };
  std::vector<Option> options; // the draft's pick, then its runners-up
  double confidence;           // in the pick, before calibration

  [[nodiscard]] Token token() const { return options.front().token; }
  [[nodiscard]] double chance() const { return options.front().chance; }
};

// A chain of guesses, each made on the assumption that the earlier picks were right.
struct Proposal {
  std::vector<Guess> guesses;
  int length = 0; // how many of the picks go to the target; the rest only guide speculation
};

// The chance that the target accepts all of these picks.
inline double survival(std::span<const Guess> guesses) {
  double chance = 1;
  for (const Guess& guess : guesses) {
    chance *= guess.chance();
  }
  return chance;
}

inline void append_picks(std::vector<Token>& text, std::span<const Guess> guesses) {
  for (const Guess& guess : guesses) {
    text.push_back(guess.token());
  }
}

// The result of one verification.
struct Outcome {
  int accepted; // tokens of the proposal
  Token next;   // the target's own pick after them

  bool operator==(const Outcome&) const = default;
};

// Continuations that were prepared during a verification.
struct Prepared {
  Outcome outcome;
  Proposal proposal;
};
using SpeculationCache = std::vector<Prepared>;

} // namespace ssd
