// One reply's sampling options.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "decode/sampling/grammar.h"
#include "decode/sampling/thinking_budget.h"

namespace ssd::llama {

struct Sampling {
  // Every numeric or on-off option of ssd_local/_options/sampling.py, under its name there.
  std::map<std::string, double> numbers;
  std::uint64_t seed = 0; // apart, because a double cannot hold it
  // NOLINTBEGIN(readability-redundant-member-init): they spare callers a GCC warning
  std::vector<std::pair<Token, float>> biases = {}; // minus infinity bans a token
  std::vector<std::string> dry_sequence_breakers = {};
  std::shared_ptr<const ThinkingBudget> thinking_budget = {};
  std::shared_ptr<const Grammar> grammar = {};
  // NOLINTEND(readability-redundant-member-init)

  // Throws std::invalid_argument if there is no such option.
  template <class T = float> [[nodiscard]] T get(const std::string& name) const {
    const auto found = numbers.find(name);
    if (found == numbers.end()) {
      throw std::invalid_argument("the sampling option " + name + " was not given");
    }
    return static_cast<T>(found->second);
  }
};

} // namespace ssd::llama
