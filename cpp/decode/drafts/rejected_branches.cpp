// What the target would have said after a token that it rejected, as an instant draft. Its own pick
// is often a near synonym of that token, and the text then goes on in the same way.
#include "decode/drafts/kinds.h"

namespace ssd {
namespace {

// Its signals say how far the rejected token was behind the target's likeliest, and whether the
// text has since rejoined the branch.
constexpr DraftKind kRejectedKind{.name = "rejected",
                                  .origin = Origin::Lookup,
                                  .beside_stepped = {0.88, 0.13, 1.45, 0.36, 0.84, 0.85},
                                  .alone = {0.62, 0.98, 2.41, -0.11, 0.25, 3.32}};
constexpr int kRankedAfterRejection = 16;

class RejectedBranchesDrafter final : public InstantDrafter {
public:
  void observe(const TargetOutput& output) override {
    const auto& likeliest = output.likeliest;
    if (!output.is_rejected) {
      at_fork_.assign(likeliest.begin(), likeliest.end());
      length_ = length_of(output.history) + 1;
      branches_.clear();
    } else if (!likeliest.empty() && !at_fork_.empty()) {
      const auto rejected =
          std::ranges::find(at_fork_, output.history[length_ - 1], &Candidate::token);
      const double logit = (rejected != at_fork_.end() ? *rejected : at_fork_.back()).score;
      const Tokens path = output.history.subspan(length_);
      const std::span ranked =
          likeliest.first(std::min(length_of(likeliest), kRankedAfterRejection));
      branches_.push_back(
          {.path = {path.begin(), path.end()},
           .guess = {.ranked = {ranked.begin(), ranked.end()},
                     .signals = {gap_signal(logit, at_fork_.front().score), path.empty() ? 0. : 1.},
                     .kind = &kRejectedKind}});
    }
  }

  std::optional<Guess> guess(Tokens text, Tokens path) override {
    const Branch* best = nullptr;
    for (const Branch& branch : branches_) {
      if (length_of(text) == length_ && std::ranges::equal(branch.path, path) &&
          (best == nullptr || branch.guess.signals[0] > best->guess.signals[0])) {
        best = &branch;
      }
    }
    return best != nullptr ? std::optional(best->guess) : std::nullopt;
  }

private:
  struct Branch {
    Path path; // These tokens follow the rejected one.
    Guess guess;
  };

  std::vector<Candidate> at_fork_;
  std::vector<Branch> branches_;
  int length_ = 0; // The text has this length once the target's pick has joined it.
};

} // namespace

std::unique_ptr<Draft> make_rejected_branches() {
  return std::make_unique<StatelessDraft<RejectedBranchesDrafter>>();
}

} // namespace ssd
