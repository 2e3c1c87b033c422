#include "llama/vocabulary.h"

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "llama/aborts.h"
#include "platform/deep_stack.h"

namespace ssd::llama {
namespace {

// Many tokenizers split words by std::regex, which recurses for each character of a word.
constexpr std::size_t kStackForAByte = 2048;
constexpr std::size_t kStackOfAnyThread = 128 << 10;

std::optional<Token> unless_null(Token token) {
  return token == LLAMA_TOKEN_NULL ? std::nullopt : std::optional(token);
}

// llama.cpp answers a buffer that is too small with the size that it needs, negated.
template <class Buffer, class Fill> Buffer filled(std::size_t guess, Fill fill) {
  Buffer buffer(guess, 0);
  int size = fill(buffer.data(), static_cast<int>(buffer.size()));
  if (size < 0) {
    buffer.resize(-static_cast<std::ptrdiff_t>(size));
    size = fill(buffer.data(), static_cast<int>(buffer.size()));
  }
  buffer.resize(size);
  return buffer;
}

} // namespace

bool LlamaVocabulary::ends_turn(Token token) const { return llama_vocab_is_eog(vocab_, token); }

std::string LlamaVocabulary::piece(Token token) const {
  return filled<std::string>(15, [&](char* data, int size) {
    return llama_token_to_piece(vocab_, token, data, size, 0, false);
  });
}

bool LlamaVocabulary::matches(const LlamaVocabulary& other) const {
  for (Token token = 0; token < std::min(size(), other.size()); ++token) {
    if (spelling(token) != other.spelling(token) && !has(token, LLAMA_TOKEN_ATTR_UNUSED) &&
        !other.has(token, LLAMA_TOKEN_ATTR_UNUSED)) {
      return false;
    }
  }
  return true;
}

std::string LlamaVocabulary::spelling(Token token) const {
  return llama_vocab_get_text(vocab_, token);
}

int LlamaVocabulary::longest_spelling() const {
  int longest = 0;
  for (Token token = 0; token < size(); ++token) {
    longest = std::max(longest, length_of(spelling(token)));
  }
  return longest;
}

std::vector<Token> LlamaVocabulary::tokenize(std::string_view text, bool control_tokens) const {
  if (text.size() > std::numeric_limits<int>::max() / 4) {
    throw std::length_error("the text is too long to tokenize");
  }
  std::vector<Token> tokens;
  const auto work = [&] {
    const AssertionsThrow assertions;
    tokens = filled<std::vector<Token>>(text.size() + 1, [&](Token* data, int size) {
      return llama_tokenize(vocab_, text.data(), static_cast<int>(text.size()), data, size, false,
                            control_tokens);
    });
  };
  if (text.size() * kStackForAByte <= kStackOfAnyThread) {
    work();
  } else {
    run_on_deep_stack(text.size() * kStackForAByte, work);
  }
  return tokens;
}

std::vector<SpecialToken> LlamaVocabulary::special_tokens() const {
  std::vector<SpecialToken> found;
  for (Token token = 0; token < size(); ++token) {
    const bool is_control = has(token, LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN);
    if (is_control || has(token, LLAMA_TOKEN_ATTR_USER_DEFINED)) {
      found.push_back({.token = token,
                       .spelling = spelling(token),
                       .is_control = is_control,
                       .ends_turn = ends_turn(token),
                       .strips_left = has(token, LLAMA_TOKEN_ATTR_LSTRIP),
                       .strips_right = has(token, LLAMA_TOKEN_ATTR_RSTRIP)});
    }
  }
  return found;
}

Tokens LlamaVocabulary::suppressed() const {
  int count = 0;
  const Token* tokens = llama_vocab_get_suppress_tokens(vocab_, &count);
  return {tokens, static_cast<std::size_t>(count)};
}

std::optional<Token> LlamaVocabulary::bos() const { return unless_null(llama_vocab_bos(vocab_)); }
std::optional<Token> LlamaVocabulary::eos() const { return unless_null(llama_vocab_eos(vocab_)); }
std::optional<Token> LlamaVocabulary::sep() const { return unless_null(llama_vocab_sep(vocab_)); }

bool LlamaVocabulary::has(Token token, int attributes) const {
  return (llama_vocab_get_attr(vocab_, token) & attributes) != 0;
}

} // namespace ssd::llama
