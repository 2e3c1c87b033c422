// Fits the priors of the calibration to the guesses that were made in replayed rounds.
#pragma once

#include "decode/tuning/calibration.h"

namespace ssd::benchmarks {

class Fit {
public:
  struct Sample {
    Options options;
    Token truth;
  };

  void observe(const Evidence& evidence, Token truth);
  // It also says how often the likeliest token is right when each kind of draft is left out.
  void print() const;

private:
  std::vector<Sample> alone_;
  std::vector<Sample> beside_stepped_;
  std::vector<int> ranks_; // of the target's token in each stepped guess; -1 if it was absent
};

} // namespace ssd::benchmarks
