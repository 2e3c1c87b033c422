// Rotates a pass's inputs by other positions than llama.cpp knows them by.
//
// Its cache and ours count every input as one position. But a model that rotates in sections gives
// a picture fewer positions than rows, and a HybridModel shows each pass as the start of a text. So
// the graph's tensor of positions is overwritten, on whichever device it lies, before it is read.
#pragma once

#include <llama.h>

#include <span>
#include <vector>

#include "decode/model.h"

namespace ssd::llama {

inline bool rotates_in_sections(const llama_model& model) {
  const llama_rope_type type = llama_model_rope_type(&model);
  return type == LLAMA_ROPE_TYPE_MROPE || type == LLAMA_ROPE_TYPE_IMROPE;
}

class Rotations {
public:
  explicit Rotations(const llama_model& model)
      : sections_(rotates_in_sections(model) ? std::tuple_size_v<Rotary> : 1) {}

  // The pass must be one of llama.cpp's micro-batches, and may have fillers after these inputs.
  void begin_pass(std::span<const Input> inputs);
  // Call this for each node of the graph, before any near it is computed.
  void see(const ggml_tensor& node);
  // Throws std::runtime_error if the positions could not be replaced.
  void end_pass();

private:
  std::int64_t sections_;
  std::vector<Rotary> wanted_; // It is empty if llama.cpp's own positions are right.
  std::vector<const ggml_tensor*> overwritten_;
  bool has_failed_ = false;
};

} // namespace ssd::llama
