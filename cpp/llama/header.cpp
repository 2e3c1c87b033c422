#include "llama/header.h"

#include <llama.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <span>
#include <stdexcept>

#include "llama/aborts.h"
#include "llama/log.h"
#include "platform/paths.h"

namespace ssd::llama {
namespace {

gguf_context_ptr open_shard(const std::string& path) {
  const LogCapture log;
  gguf_context_ptr header(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
  if (!header) {
    throw std::runtime_error("its header is damaged or cut off: " + log.first_error());
  }
  return header;
}

std::vector<std::string> shard_paths(const std::string& path, const gguf_context& header) {
  const std::int64_t key = gguf_find_key(&header, "split.count");
  const bool is_split = key >= 0 && gguf_get_kv_type(&header, key) == GGUF_TYPE_UINT16;
  const int count = is_split ? gguf_get_val_u16(&header, key) : 1;
  if (count <= 1) {
    return {path};
  }
  std::vector<char> prefix(path.size() + 1);
  if (llama_split_prefix(prefix.data(), prefix.size(), path.c_str(), 0, count) <= 0) {
    throw std::runtime_error("it is a shard of a split model, but not the one named -00001-of-");
  }
  std::vector<std::string> paths;
  std::vector<char> shard(path.size() + 1);
  for (int index = 0; index < count; ++index) {
    llama_split_path(shard.data(), shard.size(), prefix.data(), index, count);
    if (!std::filesystem::exists(file_path(paths.emplace_back(shard.data())))) {
      throw std::runtime_error("its shard " + paths.back() + " is missing");
    }
  }
  return paths;
}

void list_tensors(const std::string& path, const gguf_context& shard,
                  std::vector<TensorInfo>& list) {
  std::size_t needed = 0;
  for (std::int64_t tensor = 0; tensor < gguf_get_n_tensors(&shard); ++tensor) {
    const std::size_t size = gguf_get_tensor_size(&shard, tensor);
    const std::size_t offset =
        gguf_get_data_offset(&shard) + gguf_get_tensor_offset(&shard, tensor);
    needed = std::max(needed, offset + size);
    const std::int64_t* shape = gguf_get_tensor_ne(&shard, tensor);
    list.push_back({.name = gguf_get_tensor_name(&shard, tensor),
                    .type = gguf_get_tensor_type(&shard, tensor),
                    .rows = shape[1],
                    .bytes = size,
                    .file = path,
                    .offset = offset});
  }
  if (const auto present = std::filesystem::file_size(file_path(path)); present < needed) {
    throw std::runtime_error("it is cut off, with " + std::to_string(present) + " of its " +
                             std::to_string(needed) + " bytes");
  }
}

} // namespace

Header read_header(const std::string& path) {
  initialize();
  const AssertionsThrow assertions;
  Header header{.path = path, .metadata = open_shard(path), .tensors = {}};
  for (const std::string& shard : shard_paths(path, *header.metadata)) {
    list_tensors(shard, shard == path ? *header.metadata : *open_shard(shard), header.tensors);
  }
  return header;
}

void check_token_maps(const Header& head, int vocabulary) {
  for (const TensorInfo& tensor : head.tensors) {
    bool fits = tensor.name != "token_embd.weight" || tensor.rows >= vocabulary;
    if (tensor.name == "d2t") { // the target's id for each of the head's logits
      std::vector<std::int64_t> ids(tensor.bytes / sizeof(std::int64_t));
      std::ifstream(file_path(tensor.file), std::ios::binary)
          .seekg(static_cast<std::streamoff>(tensor.offset))
          .read(reinterpret_cast<char*>(ids.data()), std::ssize(std::as_bytes(std::span(ids))));
      fits = std::ranges::all_of(ids, [&](std::int64_t id) { return id >= 0 && id < vocabulary; });
    }
    if (!fits) {
      throw std::runtime_error("its " + tensor.name + " does not fit the target's " +
                               std::to_string(vocabulary) + " tokens");
    }
  }
}

} // namespace ssd::llama
