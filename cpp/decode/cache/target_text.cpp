#include "decode/cache/target_text.h"

#include <algorithm>

namespace ssd {

int picture_tokens(std::span<const PlacedPicture> pictures) {
  int count = 0;
  for (const PlacedPicture& placed : pictures) {
    count += length_of(placed.picture->tokens);
  }
  return count;
}

TargetText::TargetText(Tokens prompt, std::span<const PlacedPicture> pictures, int longest)
    : pictures_(pictures), added_(picture_tokens(pictures)),
      prompt_length_(length_of(prompt) + added_) {
  if (!has_pictures()) {
    return;
  }
  text_.reserve(longest + added_);
  int copied = 0;
  for (const auto& [before, picture] : pictures) {
    text_.insert(text_.end(), prompt.begin() + copied, prompt.begin() + before);
    copied = before;
    for (const Tile& tile : picture->tiles) {
      tiles_.push_back({.tile = &tile, .begin = length_of(text_) + tile.begin, .saved = saved_});
      saved_ += tile.rows - tile.positions;
    }
    text_.insert(text_.end(), picture->tokens.begin(), picture->tokens.end());
  }
  text_.insert(text_.end(), prompt.begin() + copied, prompt.end());
}

Tokens TargetText::of(Tokens plain) {
  if (!has_pictures()) {
    return plain;
  }
  text_.resize(prompt_length_);
  text_.insert(text_.end(), plain.begin() + (prompt_length_ - added_), plain.end());
  return text_;
}

std::optional<Tokens> TargetText::plain_before(Tokens plain, int end) const {
  for (const auto& [before, picture] : pictures_) {
    if (end <= before) {
      break;
    }
    end -= length_of(picture->tokens);
    if (end <= before) {
      return std::nullopt;
    }
  }
  return plain.first(end);
}

// Returns the tile that has this position, or else the next one, or else null.
const TargetText::PlacedTile* TargetText::first_tile_from(int position) const {
  const auto found = std::ranges::upper_bound(tiles_, position, {}, &PlacedTile::end);
  return found != tiles_.end() ? &*found : nullptr;
}

int TargetText::end_of_pass(int begin, int wanted) const {
  const PlacedTile* next = first_tile_from(begin);
  if (next == nullptr) {
    return wanted;
  }
  if (begin < next->begin) {
    return std::min(wanted, next->begin);
  }
  return next->tile->is_causal ? std::min(wanted, next->end()) : next->end();
}

bool TargetText::complete(Input& input, const Interrupt& interrupt) {
  const PlacedTile* next = first_tile_from(input.position);
  const int saved = next != nullptr ? next->saved : saved_;
  if (next == nullptr || input.position < next->begin) {
    input.rotary = saved != 0 ? std::optional(rotary_of(input.position - saved)) : std::nullopt;
    return true;
  }
  const Tile& tile = *next->tile;
  if (encoded_ != next) {
    rows_ = tile.encode(interrupt);
    encoded_ = rows_.empty() ? nullptr : next;
    if (encoded_ == nullptr) {
      return false;
    }
  }
  const int row = input.position - next->begin;
  input.state = rows_.at(row);
  input.is_causal = tile.is_causal;
  if (tile.rotary) {
    input.rotary = tile.rotary(row, next->begin - saved);
  }
  if (row + 1 == tile.rows) { // A large tile's rows take hundreds of megabytes.
    rows_.clear();
    encoded_ = nullptr;
  }
  return true;
}

bool complete_pictures(std::span<Input> batch, const Interrupt& interrupt) {
  return std::ranges::all_of(batch, [&](Input& input) {
    return input.pictures == nullptr || input.pictures->complete(input, interrupt);
  });
}

} // namespace ssd
