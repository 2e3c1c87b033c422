// What a context remembers of its sequences: the cells of full attention and of sliding windows,
// and the states of recurrent layers.
#pragma once

#include <llama.h>

#include <cstdint>
#include <vector>

#include "llama/batch.h"

namespace ssd::llama {

class CacheState {
public:
  // A checkpoint holds what truncate() cannot bring back, which is the recurrent layers' state.
  // The cells of attention stay in the cache, so they are not copied.
  struct Checkpoint {
    int length = 0; // Zero means that nothing is saved.
    std::vector<std::uint8_t> bytes;
  };

  // The spare sequence, which is emptied when this is dropped.
  class Spare {
  public:
    explicit Spare(CacheState& cache) : cache_(cache) {}
    Spare(const Spare&) = delete;
    Spare& operator=(const Spare&) = delete;
    ~Spare();

    void borrow(int sequence, int begin, int end);
    void hand_to(int sequence, int begin, int end);

  private:
    CacheState& cache_;
  };

  CacheState(llama_context& context, const BatchStyle& style, bool is_recurrent)
      : context_(context), style_(style), is_recurrent_(is_recurrent) {}

  // See Model::fork.
  void fork(int from, int to, int begin, int end);
  // Returns false if a recurrent state cannot go back to that length. It can always go to zero.
  bool truncate(int sequence, int length);
  // `length` is what the sequence holds now. The checkpoint's memory is reused.
  void save(int sequence, int length, Checkpoint& checkpoint) const;
  // The sequence must still begin with the text that was saved.
  bool restore(int sequence, const Checkpoint& checkpoint);

  // Returns the length of each of llama.cpp's own sequences, but for the spare and the fillers'.
  [[nodiscard]] std::vector<int> lengths() const;

private:
  [[nodiscard]] llama_memory_t memory() const { return llama_get_memory(&context_); }

  llama_context& context_;
  BatchStyle style_;
  bool is_recurrent_;
};

} // namespace ssd::llama
