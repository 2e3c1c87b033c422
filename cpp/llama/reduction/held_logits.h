// Keeps llama.cpp from copying a pass's logits off their device.
#pragma once

#include <ggml-backend.h>

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace ssd::llama {

// These rows lie on a device until the next pass.
struct HeldLogits {
  ggml_backend_t backend = nullptr;
  ggml_tensor tensor{}; // It is a copy, and no part of any graph.

  [[nodiscard]] int vocabulary() const { return static_cast<int>(tensor.ne[0]); }
  [[nodiscard]] int rows() const { return static_cast<int>(tensor.ne[1]); }
  void fetch(int row, std::span<float> to) const;
};

// While it lives, passes on this thread leave their logits where they were computed. Each row of
// llama.cpp's own buffer then begins with the number of the row that it stands for, because
// llama.cpp may reorder them.
class LogitsHolder {
public:
  // It holds only a tensor of `rows` rows or more. Fewer are those of a part of the batch, and the
  // next part would overwrite them.
  LogitsHolder(std::span<ggml_backend* const> backends, int vocabulary, int rows);
  LogitsHolder(const LogitsHolder&) = delete;
  LogitsHolder& operator=(const LogitsHolder&) = delete;
  ~LogitsHolder();

  [[nodiscard]] const std::optional<HeldLogits>& held() const { return held_; }

  using Copy = void (*)(ggml_backend_t, const ggml_tensor*, void*, std::size_t, std::size_t);

private:
  static void copy(ggml_backend_t backend, const ggml_tensor* tensor, void* to, std::size_t offset,
                   std::size_t bytes);

  std::span<ggml_backend* const> backends_;
  std::vector<Copy> usual_copies_;
  int vocabulary_;
  int rows_;
  std::optional<HeldLogits> held_;
};

} // namespace ssd::llama
