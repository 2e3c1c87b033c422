#include "llama/cells.h"

#include <bit>
#include <stdexcept>

namespace ssd::llama {

int Cells::append(const Input& input) {
  const auto last_of = [&](int sequence) {
    return sequences_[sequence].empty() ? kNoCell : sequences_[sequence].back();
  };
  const int parent = last_of(first_sequence(input));
  int cell = kNoCell;
  for (int sequence = 0; sequence < kMaxSequences; ++sequence) {
    if (!input.sequences[sequence]) {
      continue;
    }
    if (length_of(sequences_[sequence]) != input.position || last_of(sequence) != parent) {
      throw std::runtime_error("a token does not continue its sequence");
    }
    if (cell == kNoCell) {
      cell = take_free();
      cells_[cell] = {.token = input.token, .position = input.position, .parent = parent};
    }
    sequences_[sequence].push_back(cell);
    ++cells_[cell].holders;
  }
  return cell;
}

void Cells::append(const Continuation& more) {
  for (int position = more.begin; const Token token : more.tokens) {
    append({.token = token,
            .position = position++,
            .sequences = std::uint64_t{1} << more.sequence,
            .wants_logits = false});
  }
}

void Cells::fork(int from, int to, int begin, int end) {
  for (const int cell : std::span(sequences_[from]).subspan(begin, end - begin)) {
    sequences_[to].push_back(cell);
    ++cells_[cell].holders;
  }
}

int Cells::take_free() {
  if (free_.empty()) {
    if (length_of(cells_) == capacity_) {
      throw std::runtime_error("the KV cache is full");
    }
    free_.reserve(std::bit_ceil(cells_.size() + 1));
    cells_.emplace_back();
    return length_of(cells_) - 1;
  }
  std::ranges::pop_heap(free_, std::greater());
  const int cell = free_.back();
  free_.pop_back();
  return cell;
}

} // namespace ssd::llama
