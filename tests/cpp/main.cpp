#include <iostream>

#include "check.h"

std::map<std::string, void (*)()>& ssd::test::cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

// Runs the case that is named, or all of them.
int main(int count, char* arguments[]) {
  constexpr int kSkipped = 77;
  int status = 1; // until a case is found
  for (const auto& [name, run] : ssd::test::cases()) {
    if (count > 1 && name != arguments[1]) {
      continue;
    }
    try {
      std::cout << name << '\n' << std::flush;
      run();
      status = 0;
    } catch (const ssd::test::Skip& skip) {
      std::cerr << "skipped: " << skip.what() << '\n';
      status = status == 0 ? 0 : kSkipped;
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      return 1;
    }
  }
  return status;
}
