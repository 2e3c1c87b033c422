#include "decode/drafts/piece_index.h"

#include <algorithm>
#include <exception>
#include <new>

namespace ssd {

PieceIndex::PieceIndex(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), pieces_(vocabulary.size()) {
  // Backwards, so that a character's own token sorts before the fallback token of the same byte.
  for (Token token = size() - 1; token >= 0; --token) {
    if (vocabulary.ends_turn(token)) {
      end_of_turn_ = token;
    } else if (pieces_[token] = vocabulary.piece(token); !pieces_[token].empty()) {
      sorted_.push_back(token);
    }
  }
  std::ranges::sort(sorted_, {},
                    [&](Token token) { return std::pair(std::string_view(piece(token)), token); });
  adds_space_ = bytes_of(usual_tokens("\n")) == " \n";
}

std::string PieceIndex::bytes_of(Tokens tokens) const {
  std::string bytes;
  for (const Token token : tokens) {
    bytes += piece(token);
  }
  return bytes;
}

std::optional<Token> PieceIndex::find(std::string_view bytes) const {
  const std::optional<Token> token = first_from(bytes);
  return token && piece(*token) == bytes ? token : std::nullopt;
}

bool PieceIndex::begins_a_piece(std::string_view bytes) const {
  const std::optional<Token> token = first_from(bytes);
  return token && piece(*token).starts_with(bytes);
}

bool PieceIndex::begins_a_longer_piece(std::string_view bytes) const {
  const std::optional<Token> token = first_from(std::string(bytes) + '\0');
  return token && piece(*token).starts_with(bytes);
}

Path PieceIndex::tokenize(std::string_view bytes) const {
  Path tokens;
  const auto take = [&](Token token) {
    tokens.push_back(token);
    bytes.remove_prefix(piece(token).size());
  };

  // The added space lands before a line break, and both are skipped.
  int skipped = adds_space_ ? 2 : 0;
  for (const Token token : usual_tokens(std::string(adds_space_ ? "\n" : "").append(bytes))) {
    if (skipped > 0) {
      skipped -= length_of(piece(token));
    } else if (skipped == 0 && !piece(token).empty() && bytes.starts_with(piece(token))) {
      take(token);
    } else {
      break;
    }
  }

  while (!bytes.empty()) {
    std::optional<Token> longest;
    for (std::size_t end = 1; end <= bytes.size() && begins_a_piece(bytes.substr(0, end)); ++end) {
      if (const std::optional<Token> token = find(bytes.substr(0, end))) {
        longest = token;
      }
    }
    longest ? take(*longest) : bytes.remove_prefix(1);
  }
  return tokens;
}

// The first token whose piece does not sort before `bytes`.
std::optional<Token> PieceIndex::first_from(std::string_view bytes) const {
  const auto found = std::ranges::lower_bound(
      sorted_, bytes, {}, [&](Token token) { return std::string_view(piece(token)); });
  return found == sorted_.end() ? std::nullopt : std::optional(*found);
}

// A tokenizer may refuse bytes that are not UTF-8, or that it has no token for.
Path PieceIndex::usual_tokens(std::string_view bytes) const {
  try {
    return vocabulary_.tokenize(bytes);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    return {};
  }
}

} // namespace ssd
