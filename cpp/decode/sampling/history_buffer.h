#pragma once

#include <algorithm>
#include <vector>

#include "decode/model.h"

namespace ssd {

// joined(), for texts that are all starts of one reply's. It copies only what is new.
class HistoryBuffer {
public:
  // The result lasts until the next call.
  Tokens with(Tokens text, Tokens more = {}) {
    tokens_.resize(std::min(known_, text.size()));
    const Tokens news = text.subspan(tokens_.size());
    tokens_.insert(tokens_.end(), news.begin(), news.end());
    tokens_.insert(tokens_.end(), more.begin(), more.end());
    known_ = text.size();
    return tokens_;
  }

private:
  std::vector<Token> tokens_;
  std::size_t known_ = 0;
};

} // namespace ssd
