// Turns what a draft with another vocabulary would write into a guess at the target's next token.
//
// The draft's candidates are read as bytes, and each gives its probability to the target's first
// token of those bytes. The target's own sampler then picks among these, with the shared noise. If
// a longer token may yet take the pick's place, it is held back until
// the draft has looked one token further (after Timor et al., arXiv 2502.05202).
#pragma once

#include <map>

#include "decode/drafts/piece_index.h"
#include "decode/guess.h"

namespace ssd {

// The draft's best tokens and their logits, by the tail of its own tokens that they follow.
using DraftLogits = std::map<Path, std::vector<Candidate>>;

class Translator {
public:
  Translator(const PieceIndex& target, const PieceIndex& draft, Sampler sampler);

  struct Result {
    std::optional<Guess> guess;
    std::optional<Path> needs; // a tail whose logits would make the guess, or improve it
  };
  // `tail` ends where the target's `history` does.
  Result translate(Tokens history, const Path& tail, const DraftLogits& known);

private:
  // Something that the draft may write next.
  struct Continuation {
    Path tail;         // with the tokens that spell it
    std::string bytes; // none, for the end of the turn
    double logit;
    Token token = 0;   // the target's first
    bool open = false; // more bytes could make that a longer one
  };

  [[nodiscard]] std::vector<Continuation> continuations(const Path& tail,
                                                        const DraftLogits& known) const;
  void add_first_tokens(std::vector<Continuation>& all, Token previous) const;
  void look_ahead(std::vector<Continuation>& all, const Continuation& open,
                  std::span<const Candidate> next) const;
  bool set_first_token(Continuation& continuation) const;
  std::optional<Guess> sample(std::span<const Continuation> all, Tokens history);

  const PieceIndex& target_;
  const PieceIndex& draft_;
  Sampler sampler_;
  std::vector<float> logits_; // of the target's tokens; minus infinity between samples
};

} // namespace ssd
