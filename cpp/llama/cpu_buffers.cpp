#include "llama/cpu_buffers.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "platform/pages.h"

namespace ssd::llama {
namespace {

// A type of buffer begins with these functions.
struct TypeFunctions {
  void* get_name;
  ggml_backend_buffer_t (*allocate)(ggml_backend_buffer_type_t, std::size_t);
};

// A buffer begins with these.
struct BufferFunctions {
  std::array<void*, 4> before_set;
  void (*set)(ggml_backend_buffer_t, ggml_tensor*, const void*, std::size_t, std::size_t);
  void (*get)(ggml_backend_buffer_t, const ggml_tensor*, void*, std::size_t, std::size_t);
  std::array<void*, 3> before_clear;
  void (*clear)(ggml_backend_buffer_t, std::uint8_t);
};

BufferFunctions& functions_of(ggml_backend_buffer_t buffer) {
  return *reinterpret_cast<BufferFunctions*>(buffer);
}

thread_local int sparse_scopes = 0;
thread_local DivertedCopies* diverted_to = nullptr;
decltype(TypeFunctions::allocate) allocate_as_usual = nullptr;

void clear_sparsely(ggml_backend_buffer_t buffer, std::uint8_t value) {
  const std::span memory(static_cast<std::byte*>(ggml_backend_buffer_get_base(buffer)),
                         ggml_backend_buffer_get_size(buffer));
  if (value == 0) {
    zero_pages(memory);
  } else {
    std::ranges::fill(memory, std::byte{value});
  }
}

ggml_backend_buffer_t allocate_buffer(ggml_backend_buffer_type_t type, std::size_t bytes) {
  ggml_backend_buffer_t buffer = allocate_as_usual(type, bytes);
  if (buffer != nullptr && sparse_scopes > 0) {
    functions_of(buffer).clear = clear_sparsely;
  }
  return buffer;
}

} // namespace

SparseBuffers::SparseBuffers() {
  [[maybe_unused]] static const bool is_installed = [] {
    auto& type = *reinterpret_cast<TypeFunctions*>(ggml_backend_cpu_buffer_type());
    allocate_as_usual = type.allocate;
    __atomic_store_n(&type.allocate, &allocate_buffer, __ATOMIC_RELEASE);
    return true;
  }();
  ++sparse_scopes;
}

SparseBuffers::~SparseBuffers() { --sparse_scopes; }

struct DivertedCopies::Diverted {
  ggml_backend_buffer_t buffer;
  decltype(BufferFunctions::set) set;
  decltype(BufferFunctions::get) get;
};

DivertedCopies::DivertedCopies(std::span<ggml_backend_buffer* const> buffers) {
  diverted_.reserve(buffers.size());
  diverted_to = this;
  for (ggml_backend_buffer* buffer : buffers) {
    BufferFunctions& functions = functions_of(buffer);
    diverted_.push_back({.buffer = buffer, .set = functions.set, .get = functions.get});
    functions.set = [](ggml_backend_buffer_t /*buffer*/, ggml_tensor* tensor, const void* from,
                       std::size_t offset, std::size_t bytes) {
      diverted_to->set(*tensor, offset, {static_cast<const std::byte*>(from), bytes});
    };
    functions.get = [](ggml_backend_buffer_t /*buffer*/, const ggml_tensor* tensor, void* to,
                       std::size_t offset, std::size_t bytes) {
      diverted_to->get(*tensor, offset, {static_cast<std::byte*>(to), bytes});
    };
  }
}

// Going backwards leaves a buffer that was named twice as it first was.
DivertedCopies::~DivertedCopies() {
  for (; !diverted_.empty(); diverted_.pop_back()) {
    auto& [buffer, set, get] = diverted_.back();
    functions_of(buffer).set = set;
    functions_of(buffer).get = get;
  }
  diverted_to = nullptr;
}

} // namespace ssd::llama
