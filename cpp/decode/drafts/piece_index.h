// A vocabulary by its tokens' bytes, for texts that may begin or end inside a word or a character.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "decode/model.h"

namespace ssd {

// Safe for any thread.
class PieceIndex {
public:
  // `vocabulary` must outlive it.
  explicit PieceIndex(const Vocabulary& vocabulary);

  [[nodiscard]] int size() const { return length_of(pieces_); }
  // Empty for a control token, and for one that ends the turn.
  [[nodiscard]] const std::string& piece(Token token) const { return pieces_[token]; }
  [[nodiscard]] std::string bytes_of(Tokens tokens) const;
  [[nodiscard]] bool ends_turn(Token token) const { return vocabulary_.ends_turn(token); }
  [[nodiscard]] std::optional<Token> end_of_turn() const { return end_of_turn_; }

  [[nodiscard]] std::optional<Token> find(std::string_view bytes) const;
  // Whether some piece is `bytes`, or begins with them.
  [[nodiscard]] bool begins_a_piece(std::string_view bytes) const;
  [[nodiscard]] bool begins_a_longer_piece(std::string_view bytes) const;
  // The model's own tokenization, as far as that keeps the bytes as they are. After that, the
  // longest pieces that fit. A byte that no piece has is left out.
  [[nodiscard]] Path tokenize(std::string_view bytes) const;

private:
  [[nodiscard]] std::optional<Token> first_from(std::string_view bytes) const;
  [[nodiscard]] Path usual_tokens(std::string_view bytes) const;

  const Vocabulary& vocabulary_;
  std::vector<std::string> pieces_;
  std::vector<Token> sorted_; // by piece
  std::optional<Token> end_of_turn_;
  bool adds_space_ = false; // before a text, as SentencePiece does
};

} // namespace ssd
