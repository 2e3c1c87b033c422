#pragma once

#include <algorithm>
#include <vector>

#include "decode/model.h"

namespace ssd {

// Joins a prefix of one reply's text and a path, as joined() does, but copies only what is new.
class HistoryBuffer {
public:
  // The result lasts until the next call.
  Tokens with(Tokens text, Tokens more = {}) {
    tokens_.resize(std::min(known_, text.size()));
    const Tokens added = text.subspan(tokens_.size());
    tokens_.insert(tokens_.end(), added.begin(), added.end());
    tokens_.insert(tokens_.end(), more.begin(), more.end());
    known_ = text.size();
    return tokens_;
  }

private:
  std::vector<Token> tokens_;
  std::size_t known_ = 0;
};

} // namespace ssd
