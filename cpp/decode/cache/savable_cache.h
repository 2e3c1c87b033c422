// A model's cache as bytes, which another process can put back.
#pragma once

#include <cstddef>
#include <vector>

#include "decode/model.h"

namespace ssd {

using Bytes = std::vector<std::byte>;

inline constexpr int kSavedBlock = 256; // Cells are saved at most this many at a time.

// Some tokens that continue a sequence of one reply.
struct Continuation {
  int sequence;
  int slot;
  int begin;
  Tokens tokens;

  [[nodiscard]] int end() const { return begin + length_of(tokens); }
};

// A cache has cells, each of which stays as it was written. It may also have a state, which stands
// for a whole text: that of recurrent layers, or the latest cells of sliding windows.
//
// The bytes must come from the same weights and settings. Saving throws if it fails.
class SavableCache {
public:
  virtual ~SavableCache() = default;

  // Cells are saved from a multiple of this, and at most this many at a time.
  [[nodiscard]] virtual int block() const = 0;
  virtual Bytes save_cells(int sequence, int begin, int end) = 0;
  // The tokens may be any part of those that were saved. After a failure, which returns false, the
  // caller must truncate the sequence.
  virtual bool restore_cells(const Continuation& more, std::span<const std::byte> saved) = 0;

  // If it has, a sequence can be continued only once a state has followed its restored cells.
  [[nodiscard]] virtual bool has_state() const = 0;
  // Returns the longest prefix, of at most `length`, whose state is at hand.
  [[nodiscard]] virtual int savable_state(int sequence, int length) const = 0;
  virtual Bytes save_state(int sequence, int length) = 0;
  // `restored` has all the tokens whose cells were restored, and the state is at its end.
  virtual bool restore_state(const Continuation& restored, std::span<const std::byte> saved) = 0;
};

} // namespace ssd
