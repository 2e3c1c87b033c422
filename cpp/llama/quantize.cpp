#include "llama/quantize.h"

#include <llama.h>

#include <stdexcept>

#include "llama/aborts.h"
#include "llama/log.h"
#include "platform/paths.h"

namespace ssd::llama {

void quantize(const std::string& source, const std::string& destination, int file_type, int threads,
              const std::function<void()>& on_tensor) {
  initialize();
  // The log is llama.cpp's only sign of progress. It writes "[ 3/218] name" between tensors, when
  // no worker is running, and turns a std::exception from there into a failure.
  std::exception_ptr interruption;
  const LogCapture log([&](std::string_view line) {
    try {
      if (line.starts_with('[')) {
        on_tensor();
      }
    } catch (...) {
      interruption = std::current_exception();
      throw std::runtime_error("interrupted");
    }
  });

  llama_model_quantize_params params = llama_model_quantize_default_params();
  params.ftype = static_cast<llama_ftype>(file_type);
  params.nthread = threads;
  params.max_buf_size = std::size_t{64} << 20; // or it widens the largest tensor all at once
  const AssertionsThrow assertions;
  const NarrowPaths paths; // it writes through a std::ofstream
  const bool failed = llama_model_quantize(source.c_str(), destination.c_str(), &params) != 0;
  if (interruption) {
    std::rethrow_exception(interruption);
  }
  if (failed) {
    throw std::runtime_error(log.first_error());
  }
}

} // namespace ssd::llama
