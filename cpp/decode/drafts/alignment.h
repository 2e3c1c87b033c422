// Keeps a text of the target's tokens in the tokens of a draft with another vocabulary.
#pragma once

#include "decode/drafts/piece_index.h"
#include "decode/request.h"

namespace ssd {

// More text can change how the last few bytes are tokenized. So the draft's text has a settled
// part, which only grows, and a short tail, which alone is ever tokenized again.
class Alignment {
public:
  Alignment(const PieceIndex& target, const PieceIndex& draft, const DraftPrompt& prompt)
      : target_(target), draft_(draft), settled_(prompt.tokens), followed_(prompt.stands_for) {}

  // Takes in what is new in the target's text, and returns the tokens that this settles.
  Tokens follow(Tokens text);

  [[nodiscard]] int followed() const { return followed_; }
  [[nodiscard]] Tokens settled() const { return settled_; }
  // What comes after the settled tokens, if the target's text goes on with `path`.
  [[nodiscard]] Path tail(Tokens path = {}) const;

private:
  const PieceIndex& target_;
  const PieceIndex& draft_;
  std::vector<Token> settled_;
  int followed_; // tokens of the target's text
  std::string tail_;
};

} // namespace ssd
