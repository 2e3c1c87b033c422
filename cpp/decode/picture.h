// A picture, as a target reads it: rows of embeddings, which take the place of tokens.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "decode/model.h"

namespace ssd {

// A picture's encoder makes these neighbouring rows at once.
struct Tile {
  int begin; // This is the index of its first row among the picture's tokens.
  int rows;
  bool is_causal; // Otherwise each row sees the later ones too.
  // A model that rotates in sections gives it only this many positions.
  int positions;
  // Only such a model has this function. The tile's positions begin at `first`.
  std::function<Rotary(int row, int first)> rotary;
  // Returns every row, or none after an interrupt. Throws std::runtime_error.
  std::function<std::vector<SharedState>(const Interrupt&)> encode;
};

struct Picture {
  // Each row is a negative token that no other picture has, so the caches treat it as any text. The
  // other tokens are the model's own marks around the tiles.
  std::vector<Token> tokens;
  std::vector<Tile> tiles;
};

struct PlacedPicture {
  int before; // It stands before this token of the prompt.
  std::shared_ptr<const Picture> picture;
};

inline bool is_a_row(Token token) { return token < 0; }

} // namespace ssd
