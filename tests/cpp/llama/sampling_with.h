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
                  {"typical_p", 1},
                  {"xtc_probability", 0},
                  {"xtc_threshold", 0.1},
                  {"repeat_last_n", 64},
                  {"count_last_n", 64},
                  {"dry_multiplier", 0},
                  {"dry_base", 1.75},
                  {"dry_allowed_length", 2},
                  {"dry_penalty_last_n", 64},
                  {"penalize_prompt", 1}});
  return {.numbers = std::move(numbers)};
}

} // namespace ssd::test
