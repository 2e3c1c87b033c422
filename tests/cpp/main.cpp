#include <iostream>

#include "check.h"

std::map<std::string, void (*)()>& ssd::test::cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

// Runs the case that is named, or all of them.
int main(int count, char** arguments) {
  constexpr int kSkipped = 77;
  int ran = 0;
  try {
    for (const auto& [name, run] : ssd::test::cases()) {
      if (count < 2 || name == arguments[1]) {
        std::cout << name << '\n' << std::flush;
        run();
        ++ran;
      }
    }
  } catch (const ssd::test::Skip& skip) {
    std::cerr << skip.reason << '\n';
    return kSkipped;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return ran > 0 ? 0 : 1;
}
