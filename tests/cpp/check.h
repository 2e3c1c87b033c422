// Just enough to declare cases: pytest finds them by name, runs each and reports.
#pragma once

#include <map>
#include <stdexcept>
#include <string>

namespace ssd::test {

std::map<std::string, void (*)()>& cases();

// Ends a case that this machine cannot run.
struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void check(bool passed, const char* text, const char* file, int line) {
  if (!passed) {
    throw std::logic_error(std::string(file) + ":" + std::to_string(line) + ": failed: " + text);
  }
}

template <class Error, class Action> bool throws(Action action) {
  try {
    action();
  } catch (const Error&) {
    return true;
  }
  return false;
}

} // namespace ssd::test

#define CHECK(...)                                                                                 \
  ssd::test::check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

#define TEST(name)                                                                                 \
  void name();                                                                                     \
  const bool name##_listed = ssd::test::cases().emplace(#name, name).second;                       \
  void name()
