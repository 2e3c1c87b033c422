// A model's tokenizer.
#pragma once

#include <llama.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "decode/model.h"

namespace ssd::llama {

// One that the tokenizer finds by its spelling, before it splits the rest into words.
struct SpecialToken {
  Token token;
  std::string spelling;
  bool is_control; // it adds nothing to the text, and plain text never becomes it
  bool ends_turn;
  bool strips_left; // white space beside it is dropped
  bool strips_right;
};

// A view into a model, which must outlive it.
class LlamaVocabulary final : public Vocabulary {
public:
  explicit LlamaVocabulary(const llama_model& model) : vocab_(llama_model_get_vocab(&model)) {}

  [[nodiscard]] int size() const override { return llama_vocab_n_tokens(vocab_); }
  [[nodiscard]] bool ends_turn(Token token) const override;
  [[nodiscard]] std::string piece(Token token) const override;
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text) const override {
    return tokenize(text, false);
  }

  [[nodiscard]] const llama_vocab* handle() const { return vocab_; }
  // Whether the two spell every token alike, apart from padding.
  [[nodiscard]] bool matches(const LlamaVocabulary& other) const;
  [[nodiscard]] std::string spelling(Token token) const;
  [[nodiscard]] int longest_spelling() const; // in bytes
  // Adds no token of its own.
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text, bool control_tokens) const;
  [[nodiscard]] std::vector<SpecialToken> special_tokens() const;
  [[nodiscard]] Tokens suppressed() const;

  [[nodiscard]] std::optional<Token> bos() const;
  [[nodiscard]] std::optional<Token> eos() const;
  [[nodiscard]] std::optional<Token> sep() const;
  [[nodiscard]] bool adds_sep() const { return llama_vocab_get_add_sep(vocab_); }
  [[nodiscard]] bool adds_bos() const { return llama_vocab_get_add_bos(vocab_); }
  [[nodiscard]] bool adds_eos() const { return llama_vocab_get_add_eos(vocab_); }

private:
  [[nodiscard]] bool has(Token token, int attributes) const;

  const llama_vocab* vocab_;
};

} // namespace ssd::llama
