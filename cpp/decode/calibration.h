// Learns how often the target agrees with the draft, by how sure the draft was.
#pragma once

#include <array>
#include <span>

#include "decode/proposal.h"
#include "decode/sampler.h"

namespace ssd {

class Calibration {
public:
  [[nodiscard]] Guess guess(std::span<const Candidate> ranked) const;
  void observe(const Guess& guess, bool accepted);

private:
  // How far the truth lay from the draft's confidence, in one range of confidence.
  struct Bin {
    double error = 0;
    double weight = 0;
  };
  static constexpr int kBins = 8;

  static int bin_of(double confidence);

  std::array<Bin, kBins> bins_;
};

} // namespace ssd
