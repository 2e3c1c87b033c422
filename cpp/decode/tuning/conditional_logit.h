// Turns all the guesses for one position into one probability for each token. A token's score is a
// weighted sum of its features in the guesses that name it, and "none of them" has the odds one.
// So the instant drafts correct the stepped draft's logits, and each other's.
#pragma once

#include <map>
#include <vector>

#include "decode/guess.h"

namespace ssd {

// The tokens that some guess names, and their features.
struct Options {
  struct Row {
    int option;
    Coefficients features;
  };
  struct Source {
    const DraftKind* kind;
    std::vector<Row> rows;
  };

  // `stepped` may be null. Its scores have the shared noise in them already.
  Options(const Guess* stepped, std::span<const Guess> instant, const SharedNoise& noise);

  struct Odds {
    double value;
    double slope; // This is the derivative of its logarithm by the score.
  };
  // Instant drafts see much the same evidence, so high scores from them alone count for less.
  [[nodiscard]] Odds odds_of(double score) const;

  bool has_stepped;
  std::vector<Token> tokens;
  std::vector<Source> sources;
};

// It is fitted one observation at a time.
class ConditionalLogit {
public:
  // Each kind of draft starts with these of its weights.
  explicit ConditionalLogit(Coefficients DraftKind::* prior) : prior_(prior) {}

  // The result is in the order of the options.
  [[nodiscard]] Distribution predict(const Options& options) const;
  void observe(const Options& options, Token truth);

private:
  struct Fit {
    Coefficients weights;
    Coefficients information{}; // This is the diagonal of the Fisher information, which fades.
  };

  // Returns the most probability that all the options may have together.
  [[nodiscard]] double trust() const;
  [[nodiscard]] std::vector<Options::Odds> odds_of(const Options& options) const;

  Coefficients DraftKind::* prior_;
  std::map<const DraftKind*, Fit> fits_;
  double observations_ = 0;
  double misplaced_trust_ = 0; // This counts the tokens that reached the cap and were wrong.
};

} // namespace ssd
