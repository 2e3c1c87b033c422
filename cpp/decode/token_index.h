#pragma once

#include <bit>
#include <vector>

#include "decode/model.h"

namespace ssd {

// Numbers up to `most` distinct tokens in the order in which they come, with one allocation.
class TokenIndex {
public:
  explicit TokenIndex(int most) : slots_(std::bit_ceil(2U * most + 1)) {}

  [[nodiscard]] int size() const { return size_; }

  int place_of(Token token) {
    for (std::uint64_t at = hash_of({&token, 1}) >> 40;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.place < 0) {
        slot = {.token = token, .place = size_++};
      }
      if (slot.token == token) {
        return slot.place;
      }
    }
  }

private:
  struct Slot {
    Token token = 0;
    int place = -1;
  };

  std::vector<Slot> slots_;
  int size_ = 0;
};

} // namespace ssd
