// Which tokens a GBNF grammar allows, by llama.cpp's grammar sampler.
#pragma once

#include <llama-cpp.h>

#include <deque>
#include <stdexcept>
#include <string>
#include <vector>

#include "llama/vocabulary.h"

namespace ssd::llama {

struct BadGrammar : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Follows any branch of a reply. For one thread at a time.
class Grammar {
public:
  // `names_tokens` says that some rule matches a token's id, and not its text. Throws BadGrammar.
  Grammar(const std::string& gbnf, bool names_tokens, const LlamaVocabulary& vocabulary);

  // Moves to the end of `reply`. False if the grammar forbids it, or it has ended its turn; the
  // next two functions may then not be called.
  bool follow(Tokens reply);
  // Removes the tokens that may not come next.
  void keep_allowed(std::vector<llama_token_data>& tokens) const;
  // All that may come next, with logits of zero.
  [[nodiscard]] std::vector<llama_token_data> allowed() const;

private:
  bool advance(Token token);

  const LlamaVocabulary& vocabulary_;
  bool names_tokens_;
  llama_sampler_ptr start_;
  std::vector<Token> followed_;
  std::deque<llama_sampler_ptr> states_; // after each of the last few of those
};

} // namespace ssd::llama
