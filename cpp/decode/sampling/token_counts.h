// How often each token occurs near the end of a history, for the penalties.
#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "decode/model.h"

namespace ssd {

// Follows any branch of one reply. A move costs as much as the tokens that it changes.
class TokenCounts {
public:
  // It counts the last `window` tokens, but none before position `first`.
  TokenCounts(std::size_t first, std::size_t window) : first_(first), window_(window) {}

  const std::unordered_map<Token, int>& in(Tokens history) {
    const Tokens text = history.subspan(std::min(first_, history.size()));
    const int shared = where_branches_part(followed_, text);
    for (; length_of(followed_) > shared; followed_.pop_back()) {
      count_last(-1);
    }
    for (const Token token : text.subspan(shared)) {
      followed_.push_back(token);
      count_last(1);
    }
    return counts_;
  }

private:
  // The last token pushes the oldest one out of the window.
  void count_last(int change) {
    count(followed_.back(), change);
    if (followed_.size() > window_) {
      count(followed_[followed_.size() - 1 - window_], -change);
    }
  }

  void count(Token token, int change) {
    counts_[token] += change;
    if (counts_[token] == 0) {
      counts_.erase(token);
    }
  }

  std::size_t first_;
  std::size_t window_;
  std::vector<Token> followed_;
  std::unordered_map<Token, int> counts_;
};

} // namespace ssd
