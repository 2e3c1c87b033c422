#include "decode/drafts/alignment.h"

namespace ssd {
namespace {

constexpr int kTailTokens = 4;
constexpr int kLongestCharacter = 4; // bytes

} // namespace

Tokens Alignment::follow(Tokens text) {
  if (length_of(text) <= followed_) {
    return {};
  }
  const Path tokens = tail(text.subspan(followed_));
  followed_ = length_of(text);

  // A tail that began inside a character would not get the tokenizer's own tokens.
  int count = std::max(0, length_of(tokens) - kTailTokens);
  const int fewest = std::max(0, count - kLongestCharacter + 1);
  while (count > fewest && continues_a_character(draft_.piece(tokens[count]).front())) {
    --count;
  }
  settled_.insert(settled_.end(), tokens.begin(), tokens.begin() + count);
  tail_ = draft_.bytes_of(Tokens(tokens).subspan(count));
  return settled().last(count);
}

Path Alignment::tail(Tokens path) const { return draft_.tokenize(tail_ + target_.bytes_of(path)); }

} // namespace ssd
