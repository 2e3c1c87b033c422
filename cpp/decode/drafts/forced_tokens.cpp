// The tokens that a grammar forces, as an instant draft.
#include "decode/drafts/kinds.h"
#include "decode/sampling/history_buffer.h"

namespace ssd {
namespace {

// For a grammar that lets the target spell the same text with other tokens.
constexpr DraftKind kForcedKind{
    .name = "forced", .origin = Origin::Lookup, .beside_stepped = {4}, .alone = {11}};

class ForcedTokensDrafter final : public InstantDrafter {
public:
  ForcedTokensDrafter(const Grammar& grammar, std::size_t prompt_length)
      : matcher_(grammar.forcing_matcher()), is_certain_(grammar.forces_tokens()),
        prompt_length_(prompt_length) {}

  std::optional<Guess> guess(Tokens text, Tokens path) override {
    std::optional<Guess> guess;
    after(text, path, [&] {
      if (const std::optional<Token> token = matcher_->forced()) {
        guess = Guess{.ranked = {{.token = *token, .score = 0}},
                      .kind = &kForcedKind,
                      .is_certain = is_certain_};
      }
    });
    return guess;
  }

  void rule_out(Tokens text, Tokens path, Guess& guess) override {
    after(text, path, [&] {
      if (is_certain_ || !matcher_->forced()) {
        std::erase_if(guess.ranked,
                      [&](const Candidate& each) { return !matcher_->allows(each.token); });
      }
    });
  }

private:
  // A grammar that is too hard for this draft only ends it. The target's matcher has the last word.
  template <class Action> void after(Tokens text, Tokens path, Action action) {
    try {
      if (matcher_ && matcher_->follow(history_.with(text, path).subspan(prompt_length_))) {
        action();
      }
    } catch (const ConstraintError&) {
      matcher_.reset();
    }
  }

  std::unique_ptr<Matcher> matcher_;
  bool is_certain_;
  std::size_t prompt_length_;
  HistoryBuffer history_;
};

class ForcedTokens final : public Draft {
public:
  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& /*make_sampler*/,
                                 int /*slot*/) override {
    return request.speculation.lookup && request.grammar
               ? std::make_unique<ForcedTokensDrafter>(*request.grammar, request.prompt.size())
               : nullptr;
  }
};

} // namespace

std::unique_ptr<Draft> make_forced_tokens() { return std::make_unique<ForcedTokens>(); }

} // namespace ssd
