// Changes how llama.cpp's buffers in the CPU's memory behave. The tables of functions that this
// writes to are declared in no installed header, so it is written against the pinned version.
#pragma once

#include <ggml-backend.h>

#include <cstddef>
#include <span>
#include <vector>

namespace ssd::llama {

// llama.cpp clears all of a new KV cache. A buffer that this thread allocates while this object
// lives is cleared without being touched, so it takes memory and time only as it is used.
class SparseBuffers {
public:
  SparseBuffers();
  SparseBuffers(const SparseBuffers&) = delete;
  SparseBuffers& operator=(const SparseBuffers&) = delete;
  ~SparseBuffers();
};

// While it lives, it does in llama.cpp's place all copying to and from some buffers. No other
// thread may use those meanwhile.
class DivertedCopies {
public:
  explicit DivertedCopies(std::span<ggml_backend_buffer* const> buffers);
  DivertedCopies(const DivertedCopies&) = delete;
  DivertedCopies& operator=(const DivertedCopies&) = delete;
  virtual ~DivertedCopies();

  // The offsets are in bytes of the tensor. llama.cpp calls these from destructors.
  virtual void get(const ggml_tensor& tensor, std::size_t offset,
                   std::span<std::byte> to) noexcept = 0;
  virtual void set(const ggml_tensor& tensor, std::size_t offset,
                   std::span<const std::byte> from) noexcept = 0;

private:
  struct Diverted;
  std::vector<Diverted> diverted_;
};

} // namespace ssd::llama
