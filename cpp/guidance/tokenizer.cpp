#include "guidance/tokenizer.h"

#include <algorithm>
#include <stdexcept>
#include <string_view>

namespace ssd::guidance {
namespace {

// llguidance asks for all of a forced text after every token, but only its first token is used.
std::string_view start_of(std::string_view text) {
  constexpr std::size_t kEnoughBytes = 1024;
  std::size_t end = kEnoughBytes;
  while (end < text.size() && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) {
    ++end; // This byte goes on with a character.
  }
  return text.substr(0, end);
}

// No exception may pass through Rust's frames. With no tokens, none is forced.
std::size_t tokenize(const void* pieces, const char* bytes, std::size_t size, std::uint32_t* tokens,
                     std::size_t room) noexcept {
  try {
    const Path found = static_cast<const PieceIndex*>(pieces)->tokenize(start_of({bytes, size}));
    std::copy_n(found.begin(), std::min(room, found.size()), tokens);
    return found.size();
  } catch (const std::exception&) {
    return 0;
  }
}

} // namespace

Tokenizer::Tokenizer(const Library& library, const Vocabulary& vocabulary)
    : library_(library), pieces_(vocabulary), handle_(nullptr, library.free_tokenizer) {
  std::string joined;
  std::vector<std::uint32_t> lengths;
  std::vector<std::uint32_t> ends_of_turn;
  for (Token token = 0; token < pieces_.size(); ++token) {
    // This first byte marks a token that matches no text, and that a grammar can only name.
    const std::string& own = pieces_.piece(token);
    const std::string piece = own.empty() ? "\xFF<[" + std::to_string(token) + "]>" : own;
    joined += piece;
    lengths.push_back(static_cast<std::uint32_t>(piece.size()));
    if (pieces_.ends_turn(token)) {
      ends_of_turn.push_back(token);
    }
  }

  TokenizerSettings settings{.vocabulary = static_cast<std::uint32_t>(lengths.size()),
                             .lengths = lengths.data(),
                             .pieces = joined.data(),
                             .tokenize = tokenize,
                             .user_data = &pieces_};
  if (!ends_of_turn.empty()) {
    settings.end_of_turn = ends_of_turn.back();
    settings.other_ends_of_turn = ends_of_turn.data();
    settings.other_ends_count = static_cast<std::uint32_t>(ends_of_turn.size() - 1);
  }
  std::array<char, 200> error{};
  handle_.reset(library_.new_tokenizer(&settings, error.data(), error.size()));
  if (!handle_) {
    throw std::runtime_error(error.data());
  }
}

} // namespace ssd::guidance
