// Turns our inputs and sequences into llama.cpp's.
#pragma once

#include <llama-cpp.h>

#include <span>
#include <vector>

#include "decode/model.h"

namespace ssd::llama {

struct BatchStyle {
  int sequences;
  // A sliding window's cache overwrites old cells that have one owner, which leaves holes in other
  // sequences that fork from it later. So there, each of our sequences is two of llama.cpp's.
  int ids_per_sequence;
  // A CUDA graph replays only while passes keep one shape. Batches of at least this many inputs
  // are padded to one of a few shapes; none, if it is zero.
  int pad_from;
  int prefix_cache_sequences = 0; // they follow the others, and the fillers follow them
  Head head = Head::None;

  [[nodiscard]] int id(int sequence, int copy) const { return sequence * ids_per_sequence + copy; }
  [[nodiscard]] int first_filler() const { return id(sequences + prefix_cache_sequences, 0); }
  [[nodiscard]] int filler_ids() const { return pad_from > 0 ? id(sequences, 2) : 0; }
  [[nodiscard]] int ids() const { return first_filler() + filler_ids(); }
};

inline constexpr int kLargestPadded = kMaxSequences + 1;

// An input keeps its index.
class Batch {
public:
  Batch(llama_context& context, const BatchStyle& style);

  // Returns llama_process's status, once every device has finished. Throws std::runtime_error.
  int process(std::span<const Input> inputs);
  // Likewise. An EAGLE-3 head first turns each state of the target's, of `width` values, into one
  // like those that it predicts. This replaces them in `inputs`.
  int encode(std::span<Input> inputs, std::size_t width);

private:
  void add(const Input& input, std::span<const int> ids);
  bool set_state(int index, const HiddenState* state);
  llama_embd row_of(const HiddenState* state, std::size_t width);
  [[nodiscard]] int padded_size(std::span<const Input> inputs) const;

  llama_context& context_;
  BatchStyle style_;
  llama_batch_ext_ptr batch_;
  std::vector<float> zeros_;
};

} // namespace ssd::llama
