#include "llama/reduction/held_logits.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace ssd::llama {
namespace {

// A backend begins with these fields.
struct BackendFunctions {
  std::array<void*, 4> before_get;
  LogitsHolder::Copy get_async;
};

LogitsHolder::Copy& copy_of(ggml_backend_t backend) {
  return reinterpret_cast<BackendFunctions*>(backend)->get_async;
}

thread_local LogitsHolder* current_holder = nullptr;

} // namespace

void HeldLogits::fetch(int row, std::span<float> to) const {
  ggml_backend_tensor_get(&tensor, to.data(), row * tensor.nb[1], to.size_bytes());
}

LogitsHolder::LogitsHolder(std::span<ggml_backend* const> backends, int vocabulary, int rows)
    : backends_(backends), usual_copies_(backends.size()), vocabulary_(vocabulary), rows_(rows) {
  current_holder = this;
  std::ranges::transform(backends, usual_copies_.begin(),
                         [](ggml_backend_t each) { return std::exchange(copy_of(each), &copy); });
}

LogitsHolder::~LogitsHolder() {
  for (std::size_t index = 0; index < backends_.size(); ++index) {
    copy_of(backends_[index]) = usual_copies_[index];
  }
  current_holder = nullptr;
}

void LogitsHolder::copy(ggml_backend_t backend, const ggml_tensor* tensor, void* to,
                        std::size_t offset, std::size_t bytes) {
  LogitsHolder& self = *current_holder;
  const bool is_logits = (tensor->flags & GGML_TENSOR_FLAG_OUTPUT) != 0 &&
                         tensor->type == GGML_TYPE_F32 && tensor->ne[0] == self.vocabulary_;
  if (is_logits && tensor->ne[1] >= self.rows_ && ggml_is_matrix(tensor) &&
      ggml_is_contiguous(tensor) && bytes == ggml_nbytes(tensor)) {
    ggml_tensor& held =
        self.held_.emplace(HeldLogits{.backend = backend, .tensor = *tensor}).tensor;
    held.op = GGML_OP_NONE;
    held.flags = 0;
    held.view_src = nullptr;
    held.view_offs = 0;
    std::ranges::fill(held.src, nullptr);
    for (std::int64_t row = 0; row < held.ne[1]; ++row) {
      static_cast<float*>(to)[row * held.ne[0]] = static_cast<float>(row);
    }
    return;
  }
  copy_of(backend) =
      self.usual_copies_[std::ranges::find(self.backends_, backend) - self.backends_.begin()];
  ggml_backend_tensor_get_async(backend, tensor, to, offset, bytes);
  copy_of(backend) = &copy;
}

} // namespace ssd::llama
