#include "guidance/grammar.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "decode/sampling/sampler.h"
#include "guidance/call_limit.h"
#include "platform/deep_stack.h"
#include "platform/threads.h"

namespace ssd::guidance {
namespace {

// Each is used up in a few tenths of a second. The defaults refuse a choice of 15,000 words.
constexpr Limits kLimits{.items_in_a_row = 25'000,
                         .fuel_to_compile = 10'000'000,
                         .fuel_for_a_mask = 4'000'000,
                         .items_for_a_mask = 4'000'000,
                         .lexer_states = 250'000,
                         .symbols = 500'000,
                         .precomputes_large_lexemes = true,
                         .verbose_errors = false};
// Those do not bound the parser's work on one token, which in an ambiguous grammar keeps growing.
constexpr double kSecondsForAToken = 0.01;
constexpr double kMostSecondsBehind = 0.3;
// The compiler recurses along references from rule to rule.
constexpr std::size_t kStackForAByte = 2048;

// Forced text is worked out to its very end, again after every rollback.
constexpr Limits limits_for_guessing() {
  Limits limits = kLimits;
  limits.items_for_a_mask = 50'000;
  return limits;
}

using Handle = std::unique_ptr<LlgMatcher, void (*)(LlgMatcher*)>;

// A matcher at the start of a reply, which is only ever cloned.
struct Compiled {
  Compiled(std::shared_ptr<const Tokenizer> given, const std::string& lark, const Limits& limits)
      : tokenizer(std::move(given)), start(nullptr, tokenizer->library().free_matcher) {
    MatcherSettings settings{};
    settings.tokenizer = tokenizer->handle();
    settings.limits = limits;
    const Library& library = tokenizer->library();
    run_on_deep_stack(lark.size() * kStackForAByte,
                      [&] { start.reset(library.new_matcher(&settings, "lark", lark.c_str())); });
    if (const char* error = library.error(start.get())) {
      throw BadGrammar(error);
    }
  }

  [[nodiscard]] Handle clone() const {
    return {tokenizer->library().clone_matcher(start.get()), start.get_deleter()};
  }

  std::shared_ptr<const Tokenizer> tokenizer;
  Handle start;
};

class GuidanceMatcher final : public Matcher {
public:
  explicit GuidanceMatcher(std::shared_ptr<const Compiled> compiled)
      : compiled_(std::move(compiled)), library_(compiled_->tokenizer->library()),
        pieces_(compiled_->tokenizer->pieces()), handle_(compiled_->clone()),
        limit_(library_, handle_.get()) {}

  bool follow(Tokens reply) override {
    if (const int shared = common_prefix(followed_, reply); shared < length_of(followed_)) {
      checked(library_.roll_back(handle_.get(), followed_.size() - shared));
      followed_.resize(shared);
      knows_forced_ = false;
    }
    return std::ranges::all_of(reply.subspan(followed_.size()),
                               [&](Token token) { return advance(token); });
  }

  bool allows(Token token) override {
    if (const std::optional<Token> only = forced()) {
      return token == *only;
    }
    return pieces_.ends_turn(token) ? library_.is_accepting(handle_.get()) : fits(token);
  }

  std::vector<Token> allowed() override {
    checked(limit_.run([&] { return library_.compute_mask(handle_.get()); }));
    const std::uint32_t* mask = library_.mask(handle_.get());
    std::vector<Token> tokens;
    for (Token first = 0; first < pieces_.size(); first += 32) {
      for (std::uint32_t bits = mask[first / 32]; bits != 0; bits &= bits - 1) {
        tokens.push_back(first + std::countr_zero(bits));
      }
    }
    // A range of tokens in the grammar may take in those that end the turn.
    if (!library_.is_accepting(handle_.get())) {
      std::erase_if(tokens, [&](Token token) { return pieces_.ends_turn(token); });
    }
    return tokens;
  }

  std::optional<Token> forced() override {
    if (!knows_forced_) {
      std::uint32_t token = 0;
      const bool has_one =
          !library_.is_stopped(handle_.get()) &&
          timed([&] { return library_.forced_tokens(handle_.get(), &token, 1); }) > 0;
      forced_ = has_one ? std::optional(static_cast<Token>(token)) : std::nullopt;
      knows_forced_ = true;
    }
    return forced_;
  }

private:
  int timed(const auto& parse) {
    if (seconds_behind_ > kMostSecondsBehind) {
      throw ConstraintError(
          "the grammar or schema matches the reply in too many ways. Simplify it");
    }
    const double began = thread_seconds();
    const int result = limit_.run(parse);
    seconds_behind_ += thread_seconds() - began;
    return checked(result);
  }

  // llguidance cannot go on after it is told of a token that it would not have allowed.
  bool advance(Token token) {
    if (pieces_.ends_turn(token) || !fits(token)) {
      return false;
    }
    timed([&] { return library_.consume(handle_.get(), token); });
    followed_.push_back(token);
    knows_forced_ = false;
    if (furthest_ < followed_.size()) {
      furthest_ = followed_.size();
      seconds_behind_ = std::max(0.0, seconds_behind_ - kSecondsForAToken);
    }
    return true;
  }

  bool fits(Token token) {
    const auto id = static_cast<std::uint32_t>(token);
    return token < pieces_.size() &&
           timed([&] { return library_.validate(handle_.get(), &id, 1); }) == 1;
  }

  // After an error it starts again, because the error may belong to one branch alone.
  int checked(int result) {
    if (result >= 0) {
      return result;
    }
    const std::string error = library_.error(handle_.get());
    handle_ = compiled_->clone();
    limit_ = CallLimit(library_, handle_.get());
    followed_.clear();
    knows_forced_ = false;
    if (error.starts_with("NoExtension")) {
      throw DeadEnd("the grammar or schema leaves no token to go on with. Loosen it");
    }
    if (error.starts_with("operation cancelled")) {
      throw ConstraintError("the grammar or schema takes over a second for one token. Simplify it");
    }
    throw ConstraintError("the grammar or schema is too complex (" +
                          error.substr(0, error.find('\n')) + "). Simplify it");
  }

  std::shared_ptr<const Compiled> compiled_;
  const Library& library_;
  const PieceIndex& pieces_;
  Handle handle_;
  CallLimit limit_;
  std::vector<Token> followed_;
  bool knows_forced_ = false;
  std::optional<Token> forced_;
  std::size_t furthest_ = 0;
  double seconds_behind_ = 0;
};

class GuidanceGrammar final : public Grammar {
public:
  GuidanceGrammar(const std::shared_ptr<const Tokenizer>& tokenizer, const std::string& lark,
                  bool forces_tokens)
      : forcing_(std::make_shared<Compiled>(tokenizer, lark,
                                            forces_tokens ? kLimits : limits_for_guessing())),
        binding_(forces_tokens
                     ? forcing_
                     : std::make_shared<Compiled>(
                           tokenizer, "%llguidance {\"no_forcing\": true}\n" + lark, kLimits)) {}

  [[nodiscard]] std::unique_ptr<Matcher> matcher() const override {
    return std::make_unique<GuidanceMatcher>(binding_);
  }
  [[nodiscard]] std::unique_ptr<Matcher> forcing_matcher() const override {
    return std::make_unique<GuidanceMatcher>(forcing_);
  }
  [[nodiscard]] bool forces_tokens() const override { return binding_ == forcing_; }

private:
  std::shared_ptr<const Compiled> forcing_;
  std::shared_ptr<const Compiled> binding_;
};

} // namespace

std::shared_ptr<Grammar> compile(const std::shared_ptr<const Tokenizer>& tokenizer,
                                 const std::string& lark, bool forces_tokens) {
  return std::make_shared<GuidanceGrammar>(tokenizer, lark, forces_tokens);
}

} // namespace ssd::guidance
