// What passes cost, in the tokens that the same time would otherwise bring.
#pragma once

#include <array>

#include "decode/model.h"

namespace ssd {

struct Prices {
  std::array<double, 1 + kMaxLookahead> verifying{}; // by the tokens that all replies propose
  std::array<double, 1 + kWidestStep> drafting{};    // by the number of guesses made
};

} // namespace ssd
