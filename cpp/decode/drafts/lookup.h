// Guesses the next token from what followed the same words earlier in the text.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "decode/model.h"

namespace ssd {

struct Match {
  Token next;
  int length;       // of the longest run that ends the same way
  double unanimity; // the share of such runs, weighted by length, that go on with `next`
};

// An index, so that a search costs the same in any length of text.
class Lookup {
public:
  // Looks for the ending of `text` and `path` in `text`, which may only grow between calls.
  std::optional<Match> find(Tokens text, Tokens path);

private:
  // Links each position to the last one that `length` tokens with the same hash led up to.
  struct Chains {
    int length;
    std::vector<int> latest;  // by hash; zero for none
    std::vector<int> earlier; // by position

    void extend(Tokens text);
  };

  std::array<Chains, 4> chains_{{{8, {}, {}}, {4, {}, {}}, {2, {}, {}}, {1, {}, {}}}};
};

} // namespace ssd
