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
  std::string file;
  std::size_t offset;
};

struct Header {
  std::string path;
  gguf_context_ptr metadata;
  std::vector<TensorInfo> tensors; // of all shards
};

// Throws std::runtime_error, also if a shard is missing or cut off.
Header read_header(const std::string& path);
// Throws std::runtime_error if a head's tensors do not fit a vocabulary of this size. llama.cpp
// would find that out in the middle of a pass, and end the process.
void check_token_maps(const Header& head, int vocabulary);

} // namespace ssd::llama
