// The sequences of a KV cache, as a forest: a cell holds one token, and its parent the one before.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "decode/cache/savable_cache.h"
#include "decode/model.h"

namespace ssd::llama {

inline constexpr int kNoCell = -1;

class Cells {
public:
  struct Cell {
    Token token = 0;
    int position = 0;
    int parent = kNoCell;
    int holders = 0;
  };

  Cells(int sequences, int capacity) : sequences_(sequences), capacity_(capacity) {}

  [[nodiscard]] const Cell& operator[](int cell) const { return cells_[cell]; }
  [[nodiscard]] std::span<const std::vector<int>> sequences() const { return sequences_; }

  // Returns the input's new cell. Throws std::runtime_error if there is none to spare, or if the
  // input does not continue its sequences.
  int append(const Input& input);
  void append(const Continuation& more);
  void fork(int from, int to, int begin, int end);
  // `on_free` is told of each cell that no sequence holds any more. This allocates nothing.
  template <class OnFree> void truncate(int sequence, int length, OnFree on_free) {
    for (std::vector<int>& own = sequences_[sequence]; length_of(own) > length; own.pop_back()) {
      if (--cells_[own.back()].holders == 0) {
        free_.push_back(own.back());
        std::ranges::push_heap(free_, std::greater());
        on_free(own.back());
      }
    }
  }

private:
  int take_free();

  std::vector<Cell> cells_;
  std::vector<std::vector<int>> sequences_;
  std::vector<int> free_; // It is a heap, because reusing the lowest cells touches least memory.
  int capacity_;
};

} // namespace ssd::llama
