#include "llama/grammar.h"

#include <cmath>
#include <utility>

#include "decode/sampling/sampler.h"
#include "llama/log.h"
#include "platform/threads.h"

namespace ssd::llama {
namespace {

constexpr int kKeptStates =
    4 * kMaxDepth; // to go back further, it follows the reply from its start
// llama.cpp follows every way to match a text, and their number can double with each character.
constexpr double kLongestStep = 0.5; // seconds

} // namespace

Grammar::Grammar(const std::string& gbnf, bool names_tokens, const LlamaVocabulary& vocabulary)
    : vocabulary_(vocabulary), names_tokens_(names_tokens) {
  const LogCapture log;
  start_.reset(llama_sampler_init_grammar(vocabulary.handle(), gbnf.c_str(), "root"));
  if (!start_) {
    throw BadGrammar(log.first_error());
  }
}

bool Grammar::follow(Tokens reply) {
  const int surplus = length_of(followed_) - common_prefix(followed_, reply);
  states_.resize(std::max(0, length_of(states_) - surplus));
  followed_.resize(states_.empty() ? 0 : followed_.size() - surplus);
  return std::ranges::all_of(reply.subspan(followed_.size()),
                             [&](Token token) { return advance(token); });
}

// llama.cpp throws or aborts if it is told of a token that it would not have allowed.
bool Grammar::advance(Token token) {
  std::vector<llama_token_data> next{{.id = token, .logit = 0, .p = 0}};
  keep_allowed(next);
  if (next.empty() || vocabulary_.ends_turn(token)) {
    return false;
  }
  llama_sampler_ptr state(llama_sampler_clone((states_.empty() ? start_ : states_.back()).get()));
  const double begin = thread_seconds();
  llama_sampler_accept(state.get(), token);
  if (thread_seconds() - begin > kLongestStep) {
    throw ConstraintError("the grammar or schema matches the reply in too many ways. Simplify it");
  }
  states_.push_back(std::move(state));
  followed_.push_back(token);
  if (length_of(states_) > kKeptStates) {
    states_.pop_front();
  }
  return true;
}

void Grammar::keep_allowed(std::vector<llama_token_data>& tokens) const {
  llama_token_data_array array{
      .data = tokens.data(), .size = tokens.size(), .selected = -1, .sorted = false};
  llama_sampler_apply((states_.empty() ? start_ : states_.back()).get(), &array);
  // llama.cpp matches a control token by its spelling, which the reply's text leaves out.
  std::erase_if(tokens, [&](const llama_token_data& token) {
    return std::isinf(token.logit) || (!names_tokens_ && vocabulary_.is_silent(token.id));
  });
}

// Asking about every token would take as long as a step of the draft. But once a token is refused,
// so is every token that begins with it.
std::vector<llama_token_data> Grammar::allowed() const {
  std::vector<llama_token_data> found;
  std::vector<llama_token_data> level;
  const auto ask_about = [&](Token token) { level.push_back({.id = token, .logit = 0, .p = 0}); };
  if (names_tokens_) {
    for (Token token = 0; token < vocabulary_.size(); ++token) {
      ask_about(token);
    }
    keep_allowed(level);
    return level;
  }

  const PrefixTree& tree = vocabulary_.prefix_tree();
  std::ranges::for_each(tree.roots, ask_about);
  while (!level.empty()) {
    keep_allowed(level);
    for (const llama_token_data& token : std::exchange(level, {})) {
      found.push_back(token);
      std::ranges::for_each(tree.children[token.id], ask_about);
    }
  }
  return found;
}

} // namespace ssd::llama
