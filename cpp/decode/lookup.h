// Guesses the next token from what followed the same words earlier in the text.
#pragma once

#include <optional>

#include "decode/model.h"

namespace ssd {

struct Match {
  Token next;
  int length;       // of the longest run that ends the same way
  double unanimity; // the share of all such runs, weighted by length, that go on with `next`
};

// Looks for the ending of `text` and `path` in `text`.
std::optional<Match> look_up(Tokens text, Tokens path);

} // namespace ssd
