// The part of llguidance's C API that we call. Its wheel exports the functions and has no header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace ssd::guidance {

struct LlgTokenizer;
struct LlgMatcher;
struct LlgCancellation;

using TokenizeFunction = std::size_t (*)(const void* user_data, const char* bytes, std::size_t size,
                                         std::uint32_t* tokens, std::size_t room);

// LlgTokenizerInitV2.
struct TokenizerSettings {
  std::size_t size = sizeof(TokenizerSettings);
  std::uint32_t vocabulary = 0;
  std::uint32_t end_of_turn = UINT32_MAX; // none
  const std::uint32_t* lengths = nullptr;
  const char* pieces = nullptr;
  const char* json = nullptr;
  bool needs_utf8 = false;
  TokenizeFunction tokenize = nullptr;
  bool tokenizes_greedily = false;
  const void* user_data = nullptr;
  const char* const* slices = nullptr;
  const std::uint32_t* other_ends_of_turn = nullptr;
  std::uint32_t other_ends_count = 0;
};

// LlgParserLimits.
struct Limits {
  std::size_t items_in_a_row;
  std::uint64_t fuel_to_compile;
  std::uint64_t fuel_for_a_mask;
  std::size_t items_for_a_mask;
  std::size_t lexer_states;
  std::size_t symbols;
  bool precomputes_large_lexemes;
  bool verbose_errors;
};

// LlgConstraintInit.
struct MatcherSettings {
  const LlgTokenizer* tokenizer;
  std::uint32_t buffer_log_level;
  std::uint32_t stderr_log_level;
  bool fast_forwards;
  bool backtracks;
  Limits limits;
  std::array<std::uint64_t, 16> later_fields; // a later version may add some, which may be zero
};

// Gives the address of an exported function, or throws.
using SymbolFinder = std::function<std::uintptr_t(const std::string& name)>;

// Those that return an integer return -1 on an error, after which the matcher is of no more use.
struct Library {
  explicit Library(const SymbolFinder& find) {
    const auto bind = [&]<class Function>(Function*& function, const char* name) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      function = reinterpret_cast<Function*>(find(std::string("llg_") + name));
    };
    bind(new_tokenizer, "new_tokenizer_v2");
    bind(free_tokenizer, "free_tokenizer");
    bind(new_matcher, "new_matcher");
    bind(clone_matcher, "clone_matcher");
    bind(free_matcher, "free_matcher");
    bind(error, "matcher_get_error");
    bind(consume, "matcher_consume_token");
    bind(roll_back, "matcher_rollback");
    bind(validate, "matcher_validate_tokens");
    bind(compute_mask, "matcher_compute_mask");
    bind(mask, "matcher_get_mask");
    bind(forced_tokens, "matcher_compute_ff_tokens");
    bind(is_accepting, "matcher_is_accepting");
    bind(is_stopped, "matcher_is_stopped");
    bind(cancellation_of, "matcher_get_cancellation_handle");
    bind(cancel, "cancel");
    bind(free_cancellation, "free_cancellation_handle");
  }

  LlgTokenizer* (*new_tokenizer)(const TokenizerSettings*, char* error, std::size_t room){};
  void (*free_tokenizer)(LlgTokenizer*){};
  LlgMatcher* (*new_matcher)(const MatcherSettings*, const char* syntax, const char* grammar){};
  LlgMatcher* (*clone_matcher)(const LlgMatcher*){};
  void (*free_matcher)(LlgMatcher*){};
  const char* (*error)(LlgMatcher*){};
  std::int32_t (*consume)(LlgMatcher*, std::uint32_t token){};
  std::int32_t (*roll_back)(LlgMatcher*, std::size_t count){};
  std::int32_t (*validate)(LlgMatcher*, const std::uint32_t* tokens, std::size_t count){};
  std::int32_t (*compute_mask)(LlgMatcher*){};
  const std::uint32_t* (*mask)(LlgMatcher*){};
  std::int32_t (*forced_tokens)(LlgMatcher*, std::uint32_t* tokens, std::size_t room){};
  bool (*is_accepting)(LlgMatcher*){};
  bool (*is_stopped)(const LlgMatcher*){};
  LlgCancellation* (*cancellation_of)(LlgMatcher*){};
  void (*cancel)(const LlgCancellation*){};
  void (*free_cancellation)(LlgCancellation*){};
};

} // namespace ssd::guidance
