// The part of a long text that a draft model reads: its opening, and its end.
#pragma once

#include <unordered_set>

#include "decode/drafts/draft.h"

namespace ssd {

class Excerpt {
public:
  static constexpr int kOpening = 32;

  // Returns the longest text that a model can follow through its excerpts.
  static int reach(const ModelLimits& model);

  // The text begins as the prompt, and grows by at most `max_tokens`.
  Excerpt(const ModelLimits& model, int prompt_length, int max_tokens);

  // This many tokens are left out, after the opening.
  [[nodiscard]] int skipped() const { return skipped_; }
  // Skips more, unless a text of this length leaves room for `spare` tokens. Returns whether it
  // did.
  bool make_room(int length, int spare);

  // Takes any prefix of the reply's text that goes beyond what is skipped.
  Tokens of(Tokens text);
  // The target's vocabulary may end in padding that the draft's lacks. Token 0 stands in for that.
  [[nodiscard]] std::vector<Token> own_tokens(Tokens text) const;
  // Takes an excerpt, and returns the argument for Model::set_window.
  int window_for(Tokens excerpt);

private:
  [[nodiscard]] int tokens_to_skip(int length) const;

  int vocabulary_;
  int capacity_;
  int latest_; // An excerpt has at least this many of the latest tokens.
  std::int64_t end_;
  int skipped_;
  std::vector<Token> tokens_;
  std::unordered_set<std::uint64_t> distant_trigrams_; // They lie before the window.
  int indexed_ = 0;
};

} // namespace ssd
