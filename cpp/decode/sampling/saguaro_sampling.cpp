#include "decode/sampling/saguaro_sampling.h"

#include <algorithm>

namespace ssd {

Distribution saguaro_distribution(const Distribution& draft, int branches, double c) {
  constexpr int kMostScaled = 3; // the paper's F: about as many outcomes as one position gets
  Distribution scaled = draft;
  const int count = std::min({branches, kMostScaled, length_of(scaled)});
  for (TokenProbability& each : std::span(scaled).first(count)) {
    each.probability *= c;
  }
  return normalize(scaled) ? scaled : draft;
}

} // namespace ssd
