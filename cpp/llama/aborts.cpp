#include "llama/aborts.h"

#include <ggml.h>

#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <string>

namespace ssd::llama {
namespace {

thread_local int guards = 0;
ggml_abort_callback_t hosts_callback = nullptr;

// llama.cpp aborts if this returns.
void on_abort(const char* message) {
  if (guards > 0) {
    const std::string text = message;
    const std::size_t after_the_line_number = text.find(": ") + 1;
    throw std::runtime_error("llama.cpp rejects it:" + text.substr(after_the_line_number));
  }
  if (hosts_callback != nullptr) {
    hosts_callback(message);
  } else {
    std::fprintf(stderr, "%s\n", message);
  }
}

} // namespace

AssertionsThrow::AssertionsThrow() {
  static std::once_flag once;
  std::call_once(once, [] { hosts_callback = ggml_set_abort_callback(on_abort); });
  ++guards;
}

AssertionsThrow::~AssertionsThrow() { --guards; }

} // namespace ssd::llama
