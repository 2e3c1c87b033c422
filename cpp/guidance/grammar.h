// Grammars, compiled and matched by llguidance.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "decode/sampling/grammar.h"
#include "guidance/tokenizer.h"

namespace ssd::guidance {

struct BadGrammar : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// `lark` is in llguidance's dialect of Lark. With `forces_tokens`, a text that must follow is
// written in its usual tokens; without, in any that the model likes. Throws BadGrammar.
std::shared_ptr<Grammar> compile(const std::shared_ptr<const Tokenizer>& tokenizer,
                                 const std::string& lark, bool forces_tokens);

} // namespace ssd::guidance
