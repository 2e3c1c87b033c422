// llama.cpp checks much of a model's file by assertions, which end the process.
#pragma once

namespace ssd::llama {

// While it lives, an assertion that fails on this thread throws std::runtime_error instead. Not
// for a pass: its other threads would wait for this one for ever.
class AssertionsThrow {
public:
  AssertionsThrow();
  AssertionsThrow(const AssertionsThrow&) = delete;
  AssertionsThrow& operator=(const AssertionsThrow&) = delete;
  ~AssertionsThrow();
};

} // namespace ssd::llama
