// llama.cpp's log. Lines are kept in native code, so no worker ever needs Python's lock.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ssd::llama {

// Starts llama.cpp and takes over its log, once for the process.
void initialize();

// The most recent warnings and errors that nobody has taken yet.
std::vector<std::string> take_log();

// While it lives, it takes this thread's errors, and shows every line to the listener.
class LogCapture {
public:
  using Listener = std::function<void(std::string_view line)>;

  explicit LogCapture(Listener listener = nullptr);
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;
  ~LogCapture();

  // Later errors only repeat that something failed.
  [[nodiscard]] std::string first_error() const {
    return first_error_.empty() ? "llama.cpp gave no reason" : first_error_;
  }

  void record(bool is_error, std::string_view line);

private:
  Listener listener_;
  LogCapture* outer_;
  std::string first_error_;
};

} // namespace ssd::llama
