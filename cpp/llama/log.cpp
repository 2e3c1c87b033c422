#include "llama/log.h"

#include <llama.h>
#include <mtmd.h>

#include <deque>
#include <mutex>
#include <utility>

#include "llama/amx.h"

namespace ssd::llama {
namespace {

constexpr std::size_t kKeptLines = 100;

struct Backlog {
  std::mutex mutex;
  std::deque<std::string> lines;
};

// Never destroyed: llama.cpp may log while the process exits.
Backlog& backlog() {
  static auto* const instance = new Backlog;
  return *instance;
}

thread_local LogCapture* current_capture = nullptr;

void on_log(ggml_log_level level, const char* text, void* /*user_data*/) {
  std::string_view line = text;
  if (line.find("removing memory module entries") != std::string_view::npos) {
    return; // follows every abandoned draft step
  }
  line = line.substr(0, line.find_last_not_of(" \n") + 1);
  if (current_capture != nullptr) {
    current_capture->record(level == GGML_LOG_LEVEL_ERROR, line);
  }
  if (level == GGML_LOG_LEVEL_WARN ||
      (level == GGML_LOG_LEVEL_ERROR && current_capture == nullptr)) {
    auto& [mutex, lines] = backlog();
    const std::scoped_lock lock(mutex);
    if (lines.size() == kKeptLines) {
      lines.pop_front();
    }
    lines.emplace_back(line);
  }
}

} // namespace

void initialize() {
  static std::once_flag once;
  std::call_once(once, [] {
    llama_log_set(on_log, nullptr);
    mtmd_log_set(on_log, nullptr);
    llama_backend_init();
    withdraw_miscompiled_amx();
  });
}

std::vector<std::string> take_log() {
  auto& [mutex, lines] = backlog();
  const std::scoped_lock lock(mutex);
  const std::deque<std::string> taken = std::exchange(lines, {});
  return {taken.begin(), taken.end()};
}

LogCapture::LogCapture(Listener listener)
    : listener_(std::move(listener)), outer_(std::exchange(current_capture, this)) {}

LogCapture::~LogCapture() { current_capture = outer_; }

void LogCapture::record(bool is_error, std::string_view line) {
  if (is_error && first_error_.empty()) {
    // Lines begin with the name of a function.
    const std::size_t colon = line.find(": ");
    first_error_ = colon < line.find(' ') ? line.substr(colon + 2) : line;
  }
  if (listener_) {
    listener_(line);
  }
}

} // namespace ssd::llama
