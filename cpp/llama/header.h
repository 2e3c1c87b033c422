// What a GGUF file says of itself, read without its weights.
#pragma once

#include <ggml-cpp.h>

#include <string>
#include <vector>

namespace ssd::llama {

struct TensorInfo {
  std::string name;
  ggml_type type;
  std::int64_t rows;
  std::size_t bytes;
};

struct Header {
  gguf_context_ptr metadata;
  std::vector<TensorInfo> tensors; // of all shards
};

// Throws std::runtime_error, also if a shard is missing or cut off.
Header read_header(const std::string& path);

} // namespace ssd::llama
