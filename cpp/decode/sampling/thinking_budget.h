// Closes a reply's thinking once it has used up its tokens.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decode/model.h"
#include "decode/output/sections.h"

namespace ssd {

struct ThinkingBudget {
  int tokens = 0;
  std::vector<Token> closing;
  Markup markup;
  std::map<Token, std::string> spellings; // of the control tokens in the markup
};

// Follows any branch of one reply. A move costs as much as the tokens that it changes.
class ThinkingCounter {
public:
  ThinkingCounter(std::shared_ptr<const ThinkingBudget> budget, const Vocabulary& vocabulary);

  // The token of the closing that must follow `reply`, if its thinking has reached the budget.
  std::optional<Token> due_after(Tokens reply);

private:
  struct State {
    SectionTracker sections;
    int tokens_thought;
  };

  void follow(Tokens reply);

  std::shared_ptr<const ThinkingBudget> budget_;
  const Vocabulary& vocabulary_;
  std::vector<Token> followed_;
  std::vector<State> states_; // before the first token, and after each
};

} // namespace ssd
