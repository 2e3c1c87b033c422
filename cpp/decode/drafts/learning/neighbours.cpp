// What the target expected in similar places of this reply and of earlier ones, as an instant
// draft. It is a nearest-neighbour model (Khandelwal et al., kNN-LM) of the target's own logits,
// and so learns from each verified token with no training.
#include <algorithm>
#include <cmath>

#include "decode/drafts/kinds.h"
#include "decode/drafts/learning/stored_examples.h"

namespace ssd {
namespace {

// The target's state is known only at the end of the text, so guesses from there are a kind apart.
// The signals of both are the logarithms of the neighbours' weight, in earlier replies and in this
// one. The second tells less, because the lookup sees the same places.
constexpr DraftKind kByStateKind{.name = "by state",
                                 .origin = Origin::Lookup,
                                 .beside_stepped = {0.22, 0.04, 0.35, 0.15, 0.29, 0.18},
                                 .alone = {1.86, 0.28, 1.96, -0.30, 4.47, 1.17}};
constexpr DraftKind kBySuffixKind{.name = "by suffix",
                                  .origin = Origin::Lookup,
                                  .beside_stepped = {-0.25, 0.40, 0.27, 0.01, 1.12, -0.02},
                                  .alone = {2.00, -0.19, 1.02, -0.45, 4.33, 0.11}};

constexpr int kNeighboursByState = 64;
constexpr int kNeighboursBySuffix = 16; // Many nodes are asked about, and few are used.
constexpr double kSharpness = 6;        // The higher it is, the more a similar state counts.
constexpr double kOwnReplyWeight = 2;
constexpr int kRankedSuccessors = 8;

class NeighboursDrafter final : public InstantDrafter {
public:
  explicit NeighboursDrafter(Datastore& examples) : examples_(examples), first_(examples.added()) {}

  void observe(const TargetOutput& output) override {
    if (output.likeliest.empty() || (output.is_rejected && length_of(output.history) != length_)) {
      return;
    }
    examples_.add(example_of(output.history, sketch_, output.likeliest));
    if (!output.is_rejected) {
      sketch_ = sketch_of(output.logits);
      length_ = length_of(output.history) + 1;
    }
  }

  std::optional<Guess> guess(Tokens text, Tokens path) override {
    const bool knows_state = path.empty() && length_of(text) == length_;
    const std::vector<Datastore::Neighbour> neighbours = examples_.neighbours(
        context_of(text, path), knows_state ? kNeighboursByState : kNeighboursBySuffix);
    Distribution votes;
    votes.reserve(neighbours.size() * Example::kSuccessors);
    double earlier = 0;
    double own = 0;
    for (const Datastore::Neighbour& neighbour : neighbours) {
      const double weight = weight_of(neighbour, knows_state);
      (is_own(neighbour) ? own : earlier) += weight;
      for (int rank = 0; rank < Example::kSuccessors; ++rank) {
        votes.push_back({.token = neighbour.example->successors[rank],
                         .probability = weight * neighbour.example->probabilities[rank]});
      }
    }
    std::vector<Candidate> ranked = count_votes(votes, kRankedSuccessors);
    if (ranked.empty()) {
      return std::nullopt;
    }
    return Guess{.ranked = std::move(ranked),
                 .signals = {std::log1p(earlier) / 2, std::log1p(own) / 2},
                 .kind = knows_state ? &kByStateKind : &kBySuffixKind};
  }

private:
  // Replies that run at the same time count as its own.
  [[nodiscard]] bool is_own(const Datastore::Neighbour& neighbour) const {
    return neighbour.age < examples_.added() - first_;
  }

  [[nodiscard]] double weight_of(const Datastore::Neighbour& neighbour, bool knows_state) const {
    const double suffix = neighbour.suffix;
    const double own = is_own(neighbour) ? kOwnReplyWeight : 1;
    if (!knows_state) {
      return own * suffix * suffix;
    }
    const double distance =
        squared_distance(neighbour.example->sketch, sketch_) / examples_.usual_distance();
    return own * suffix * std::sqrt(suffix) * std::exp(kSharpness * (0.5 - distance));
  }

  Datastore& examples_;
  std::int64_t first_; // This many examples are older than the reply.
  Sketch sketch_{};
  int length_ = 0; // The text has this length once the pick from that state has joined it.
};

class Neighbours final : public Draft {
public:
  Neighbours(const ModelLimits& target, PromptStore* store) : target_(target), store_(store) {}

  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& /*make_sampler*/,
                                 int /*slot*/) override {
    if (!request.speculation.lookup) {
      return nullptr;
    }
    if (store_ != nullptr && !stored_) {
      examples_ = {};
      stored_.emplace(examples_, *store_, target_);
    }
    return std::make_unique<NeighboursDrafter>(examples_);
  }
  void save() override {
    if (stored_) {
      stored_->save();
    }
  }
  void clear_cache() override {
    stored_.reset();
    examples_ = {};
  }

private:
  ModelLimits target_;
  PromptStore* store_;
  Datastore examples_;
  std::optional<StoredExamples> stored_;
};

} // namespace

std::unique_ptr<Draft> make_neighbours(const ModelLimits& target, PromptStore* store) {
  return std::make_unique<Neighbours>(target, store);
}

} // namespace ssd
