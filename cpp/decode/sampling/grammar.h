// Which tokens a grammar or a schema allows.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "decode/model.h"

namespace ssd {

// Follows any branch of one reply. For one thread at a time. Each call may throw ConstraintError.
class Matcher {
public:
  virtual ~Matcher() = default;

  // Moves to the end of `reply`. False if the grammar forbids it, or it has ended its turn; the
  // other functions may then not be called.
  virtual bool follow(Tokens reply) = 0;
  // Quick for one token.
  virtual bool allows(Token token) = 0;
  // Quick for a whole vocabulary, if it allows few.
  virtual std::vector<Token> allowed() = 0;
  // Where only one text can follow, the token with which that text usually begins.
  virtual std::optional<Token> forced() = 0;
};

// Safe for any thread.
class Grammar {
public:
  virtual ~Grammar() = default;

  // For a sampler. Where it has a forced token, it allows no other.
  [[nodiscard]] virtual std::unique_ptr<Matcher> matcher() const = 0;
  // For a draft. It has forced tokens even if the sampler may spell the same text in others.
  [[nodiscard]] virtual std::unique_ptr<Matcher> forcing_matcher() const = 0;
  // Whether the two are alike.
  [[nodiscard]] virtual bool forces_tokens() const = 0;
};

} // namespace ssd
