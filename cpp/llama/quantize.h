#pragma once

#include <functional>
#include <string>

namespace ssd::llama {

// Writes `source` again as the llama_ftype `file_type`. `on_tensor` is called on this thread before
// each tensor, and what it throws ends the work. Throws std::runtime_error.
void quantize(const std::string& source, const std::string& destination, int file_type, int threads,
              const std::function<void()>& on_tensor);

} // namespace ssd::llama
