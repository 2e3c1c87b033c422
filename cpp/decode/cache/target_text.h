// A reply's text as its target reads it, with the pictures of its prompt in their places. The
// drafts and the samplers see the plain text, which has none.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "decode/picture.h"

namespace ssd {

int picture_tokens(std::span<const PlacedPicture> pictures);

class TargetText {
public:
  // The pictures must outlive it. No plain text will be longer than `longest`.
  TargetText(Tokens prompt, std::span<const PlacedPicture> pictures, int longest);

  [[nodiscard]] bool has_pictures() const { return !pictures_.empty(); }
  [[nodiscard]] int prompt_length() const { return prompt_length_; }
  // `plain` must begin with the prompt. The result lasts as long as both that and this object.
  Tokens of(Tokens plain);
  // Returns the plain text before `end`, unless a picture's token is the last there.
  [[nodiscard]] std::optional<Tokens> plain_before(Tokens plain, int end) const;

  // A pass holds either tokens or the rows of one tile. Returns where one that starts at `begin`
  // must end, which lies beyond `wanted` only if its rows have to see each other.
  [[nodiscard]] int end_of_pass(int begin, int wanted) const;
  // Gives an input its row and its rotation. Returns false if the encoder was interrupted.
  bool complete(Input& input, const Interrupt& interrupt);

private:
  struct PlacedTile {
    const Tile* tile;
    int begin;
    int saved; // The tiles before it have this many more rows than positions.

    [[nodiscard]] int end() const { return begin + tile->rows; }
  };

  [[nodiscard]] const PlacedTile* first_tile_from(int position) const;

  std::span<const PlacedPicture> pictures_;
  int added_;
  int prompt_length_;
  std::vector<Token> text_;
  std::vector<PlacedTile> tiles_;
  int saved_ = 0;                       // This is by all of the tiles.
  const PlacedTile* encoded_ = nullptr; // `rows_` are this one's.
  std::vector<SharedState> rows_;
};

// Completes each input that belongs to a text with pictures. Returns false after an interrupt.
bool complete_pictures(std::span<Input> batch, const Interrupt& interrupt);

} // namespace ssd
