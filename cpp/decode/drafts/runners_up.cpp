// The tokens that the target passed over at its last position, as an instant draft. A word that it
// nearly said often comes next, as a noun does after the adjective that beat it (Liu et al.,
// LogitSpec).
#include "decode/drafts/kinds.h"

namespace ssd {
namespace {

// Its signal says how far the best of them was behind the target's likeliest token.
constexpr DraftKind kRunnersUpKind{.name = "runners-up",
                                   .origin = Origin::Lookup,
                                   .beside_stepped = {0.02, 1.07, -0.05, -0.35, -0.43, 0},
                                   .alone = {0.07, 1.28, 0.80, -0.52, 0.21, 0}};

class RunnersUpDrafter final : public InstantDrafter {
public:
  void observe(const TargetOutput& output) override {
    if (!output.is_rejected) {
      likeliest_.assign(output.likeliest.begin(), output.likeliest.end());
      length_ = length_of(output.history) + 1;
    }
  }

  std::optional<Guess> guess(Tokens text, Tokens path) override {
    if (!path.empty() || length_of(text) != length_ || likeliest_.size() < 2) {
      return std::nullopt;
    }
    Guess guess{.ranked = likeliest_, .kind = &kRunnersUpKind};
    std::erase_if(guess.ranked, [&](const Candidate& each) { return each.token == text.back(); });
    guess.signals = {gap_signal(guess.ranked.front().score, likeliest_.front().score)};
    return guess;
  }

private:
  std::vector<Candidate> likeliest_;
  int length_ = 0; // The text has this length once the target's pick has joined it.
};

} // namespace

std::unique_ptr<Draft> make_runners_up() {
  return std::make_unique<StatelessDraft<RunnersUpDrafter>>();
}

} // namespace ssd
