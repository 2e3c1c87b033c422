#include "decode/sampling/thinking_budget.h"

#include <algorithm>
#include <utility>

namespace ssd {

ThinkingCounter::ThinkingCounter(std::shared_ptr<const ThinkingBudget> budget,
                                 const Vocabulary& vocabulary)
    : budget_(std::move(budget)), vocabulary_(vocabulary),
      states_{{.sections = SectionTracker(budget_->markup), .tokens_thought = 0}} {}

std::optional<Token> ThinkingCounter::due_after(Tokens reply) {
  follow(reply);
  const State& now = states_.back();
  const Tokens closing = budget_->closing;
  if (now.sections.section() != Section::Thinking || now.tokens_thought < budget_->tokens ||
      closing.empty()) {
    return std::nullopt;
  }
  std::size_t written = std::min(closing.size() - 1, reply.size());
  while (!std::ranges::equal(reply.last(written), closing.first(written))) {
    --written;
  }
  return closing[written];
}

void ThinkingCounter::follow(Tokens reply) {
  const int shared = where_branches_part(followed_, reply);
  followed_.resize(shared);
  states_.erase(states_.begin() + shared + 1, states_.end());
  for (const Token token : reply.subspan(shared)) {
    State state = states_.back();
    state.tokens_thought += state.sections.section() == Section::Thinking ? 1 : 0;
    if (const auto spelt = budget_->spellings.find(token); token < vocabulary_.size()) {
      const bool is_spelt = spelt != budget_->spellings.end();
      for (const char byte : is_spelt ? spelt->second : vocabulary_.piece(token)) {
        state.sections.add(byte);
      }
    }
    followed_.push_back(token);
    states_.push_back(std::move(state));
  }
}

} // namespace ssd
