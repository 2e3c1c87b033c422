#pragma once

#include "llama/logits_processor.h"

namespace ssd::test {

// Greedy, with every other option off, apart from `numbers`.
inline llama::Sampling sampling_with(std::map<std::string, double> numbers) {
  numbers.insert({{"temperature", 0},
                  {"top_k", 0},
                  {"top_p", 1},
                  {"min_p", 0},
                  {"repeat_penalty", 1},
                  {"presence_penalty", 0},
                  {"frequency_penalty", 0},
                  {"penalize_prompt", 1}});
  return {.numbers = std::move(numbers)};
}

} // namespace ssd::test
