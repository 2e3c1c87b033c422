#include "decode/drafts/excerpt.h"

#include <algorithm>

namespace ssd {
namespace {

constexpr int kWindow = 256;
constexpr int kSmallestCapacity = 256; // A smaller context cannot hold an excerpt and a long path.

std::uint64_t trigram_at(Tokens text, int start) {
  const auto bits = [&](int at) { return static_cast<std::uint64_t>(text[start + at]); };
  return bits(0) << 42 | bits(1) << 21 | bits(2);
}

} // namespace

int Excerpt::reach(const ModelLimits& model) {
  return model.context >= kSmallestCapacity ? kAnyLength : model.context;
}

Excerpt::Excerpt(const ModelLimits& model, int prompt_length, int max_tokens)
    : vocabulary_(model.vocabulary),
      capacity_(model.context >= kSmallestCapacity ? std::min(model.context, kLongestDraftText)
                                                   : kAnyLength),
      latest_(std::min(kWindow, capacity_ / 4)), end_(std::int64_t{prompt_length} + max_tokens),
      skipped_(tokens_to_skip(prompt_length)) {}

// The count moves in large steps, so that a chat's next turn mostly finds the last one cached.
int Excerpt::tokens_to_skip(int length) const {
  return std::max(0, length - kOpening - latest_) / latest_ * latest_;
}

bool Excerpt::make_room(int length, int spare) {
  if (std::min<std::int64_t>(length + spare, end_) - skipped_ <= capacity_) {
    return false;
  }
  skipped_ = tokens_to_skip(length);
  tokens_.resize(std::min(kOpening, length_of(tokens_)));
  distant_trigrams_.clear();
  indexed_ = 0;
  return true;
}

// It converts only what is new.
Tokens Excerpt::of(Tokens text) {
  const auto add = [&](int begin, int end) {
    const std::vector<Token> added = own_tokens(text.first(end).subspan(std::min(begin, end)));
    tokens_.insert(tokens_.end(), added.begin(), added.end());
  };
  add(length_of(tokens_), std::min(kOpening, length_of(text)));
  add(length_of(tokens_) + skipped_, length_of(text));
  return Tokens(tokens_).first(text.size() - skipped_);
}

std::vector<Token> Excerpt::own_tokens(Tokens text) const {
  std::vector<Token> tokens(text.begin(), text.end());
  std::ranges::replace_if(tokens, [&](Token token) { return token >= vocabulary_; }, 0);
  return tokens;
}

// In a long excerpt much of a step is attention. Distant tokens seldom improve a small model's
// guess, so it sees them only while the text is quoting them.
int Excerpt::window_for(Tokens excerpt) {
  const int length = length_of(excerpt);
  for (; indexed_ + 3 <= length - kWindow; ++indexed_) {
    distant_trigrams_.insert(trigram_at(excerpt, indexed_));
  }
  const bool sees_all =
      length <= kWindow || distant_trigrams_.contains(trigram_at(excerpt, length - 3));
  return sees_all ? 0 : kWindow;
}

} // namespace ssd
