#include "decode/calibration.h"

#include <algorithm>
#include <cmath>

namespace ssd {
namespace {

constexpr double kPriorWeight = 6; // observations' worth of trust in the draft's own confidence
constexpr double kMemory = 0.98;   // what one observation leaves of the earlier ones in its bin
constexpr double kLeastChance = 0.01;
// The target overrules a confident draft with unlikelier tokens than the draft would think.
constexpr double kRunnerUpSharpness = 0.8;

} // namespace

int Calibration::bin_of(double confidence) {
  return std::min(kBins - 1, static_cast<int>(confidence * kBins));
}

Guess Calibration::guess(std::span<const Candidate> ranked) const {
  const auto runner_up_weight = [&](const Candidate& candidate) {
    return std::exp(kRunnerUpSharpness * (candidate.score - ranked[1].score));
  };
  double total = 1;
  double runners_up = 0;
  for (const Candidate& candidate : ranked.subspan(1)) {
    total += std::exp(candidate.score - ranked.front().score);
    runners_up += runner_up_weight(candidate);
  }
  const double confidence = 1 / total;
  const Bin& bin = bins_.at(bin_of(confidence));
  const double chance = std::clamp(confidence + bin.error / (bin.weight + kPriorWeight),
                                   kLeastChance, 1 - kLeastChance);

  Guess guess{.options = {{ranked.front().token, chance}}, .confidence = confidence};
  for (const Candidate& candidate : ranked.subspan(1)) {
    guess.options.push_back(
        {candidate.token, (1 - chance) * runner_up_weight(candidate) / runners_up});
  }
  return guess;
}

void Calibration::observe(const Guess& guess, bool accepted) {
  Bin& bin = bins_.at(bin_of(guess.confidence));
  bin.error = kMemory * bin.error + (accepted ? 1 : 0) - guess.confidence;
  bin.weight = kMemory * bin.weight + 1;
}

} // namespace ssd
