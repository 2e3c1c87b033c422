// A model's encoder of pictures, on llama.cpp's multimodal library.
#pragma once

#include <mtmd.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decode/picture.h"
#include "llama/thread_pools.h"
#include "llama/weights.h"

namespace ssd::llama {

class Bitmap {
public:
  // `rgb` has three bytes for each pixel, row by row. No other picture has this `digest`.
  Bitmap(int width, int height, std::span<const unsigned char> rgb, std::uint64_t digest);

  [[nodiscard]] const mtmd_bitmap& handle() const { return *bitmap_; }
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

private:
  mtmd::bitmap_ptr bitmap_;
  std::uint64_t digest_;
};

struct ProjectorSettings {
  std::string path;
  std::optional<Device> device; // Without one it runs on the CPU.
  int threads;
  std::vector<Core> cores; // Its threads are pinned within these, if there are any.
};

// Any thread may call it.
class Projector : public std::enable_shared_from_this<Projector> {
public:
  // The target's context must have `reads_pictures` set. Throws std::runtime_error.
  Projector(ProjectorSettings settings, std::shared_ptr<Weights> target);

  // Plans the tokens of a picture that follows `index` others in its prompt. No pixel is touched
  // until a tile is encoded. Throws std::runtime_error.
  std::shared_ptr<Picture> lay_out(const std::shared_ptr<const Bitmap>& bitmap, int index);

  // This is for the process's exit. Once it has returned true, the object can only be destroyed.
  bool free_unless_encoding();

private:
  void load(int most_rows);
  [[nodiscard]] mtmd::input_chunks_ptr chunks_of(const mtmd_bitmap& bitmap, int copies) const;
  [[nodiscard]] int longest_tile() const;
  [[nodiscard]] Tile tile_for(const mtmd_input_chunk& chunk, int begin) const;
  std::vector<SharedState> encode(const std::shared_ptr<const Bitmap>& bitmap, int tile,
                                  const Interrupt& interrupt);

  ProjectorSettings settings_;
  std::shared_ptr<Weights> target_;
  mtmd::context_ptr context_;

  std::mutex encoding_mutex_;
  const Interrupt* interrupt_ = nullptr; // It is set only while a tile is encoded.
  std::weak_ptr<const Bitmap> resized_;  // `resized_chunks_` hold the tiles of this picture.
  mtmd::input_chunks_ptr resized_chunks_;
};

} // namespace ssd::llama
