#include "fit.h"

#include <cmath>
#include <cstdio>

namespace ssd::benchmarks {
namespace {

// Maximises the likelihood by Newton's method, on one weight at a time.
class Regression {
public:
  // `left_out` may be null.
  Regression(std::span<const Fit::Sample> samples, const DraftKind* left_out) {
    constexpr int kSweeps = 150;
    for (const Fit::Sample& sample : samples) {
      State& state =
          states_.emplace_back(State{.sample = &sample, .scores = {}, .odds = {}, .total = 1});
      state.scores.resize(sample.options.tokens.size());
      state.odds.resize(state.scores.size());
      for (const auto& [kind, rows] : sample.options.sources) {
        for (const Options::Row& row :
             kind != left_out ? std::span(rows) : std::span(rows).first(0)) {
          weights.try_emplace(kind);
          // A token that only the kind that is left out names keeps the odds zero.
          if (kind->origin != Origin::Target) {
            state.raise(row.option, 0, true);
          }
        }
      }
    }
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      for (const auto& [kind, own] : weights) {
        for (std::size_t i = 0; i < own.size(); ++i) {
          improve(kind, i);
        }
      }
    }
  }

  [[nodiscard]] double accuracy() const {
    const auto right = std::ranges::count_if(states_, [](const State& state) {
      const auto best = std::ranges::max_element(state.odds, {}, &Options::Odds::value);
      return best->value > 0 &&
             state.sample->options.tokens[best - state.odds.begin()] == state.sample->truth;
    });
    return static_cast<double>(right) / length_of(states_);
  }

  std::map<const DraftKind*, Coefficients> weights;

private:
  struct State {
    const Fit::Sample* sample;
    std::vector<double> scores;
    std::vector<Options::Odds> odds;
    double total;

    [[nodiscard]] std::span<const Options::Row> rows_of(const DraftKind* kind) const {
      const auto& sources = sample->options.sources;
      const auto found = std::ranges::find(sources, kind, &Options::Source::kind);
      return found != sources.end() ? found->rows : std::span<const Options::Row>();
    }
    void raise(int option, double by, bool admits = false) {
      if (admits || odds[option].value > 0) {
        total -= odds[option].value;
        odds[option] = sample->options.odds_of(scores[option] += by);
        total += odds[option].value;
      }
    }
  };

  void improve(const DraftKind* kind, std::size_t i) {
    constexpr double kPenalty = 0.5;   // This keeps the weights of rare features small.
    constexpr double kOvershoot = 1.6; // Features that go together converge sooner for it.
    double& weight = weights[kind].at(i);
    double slope = -kPenalty * weight;
    double curvature = kPenalty;
    for (const State& state : states_) {
      double mean = 0;
      for (const auto& [option, features] : state.rows_of(kind)) {
        const double pull = features.at(i) * state.odds[option].slope;
        const double expected = state.odds[option].value / state.total * pull;
        slope += state.sample->options.tokens[option] == state.sample->truth ? pull : 0;
        mean += expected;
        curvature += expected * pull;
      }
      slope -= mean;
      curvature -= mean * mean;
    }
    const double step = std::clamp(kOvershoot * slope / curvature, -1.0, 1.0);
    weight += step;
    for (State& state : step != 0 ? std::span(states_) : std::span<State>()) {
      for (const auto& [option, features] : state.rows_of(kind)) {
        state.raise(option, step * features.at(i));
      }
    }
  }

  std::vector<State> states_;
};

void print_weights(std::span<const Fit::Sample> samples, const char* field) {
  const Regression all(samples, nullptr);
  std::printf("Of %d positions, the likeliest token is right at %.3f.\n", length_of(samples),
              all.accuracy());
  for (const auto& [kind, w] : all.weights) {
    std::printf("%-12s  .%s = {%.2f, %.2f, %.2f, %.2f, %.2f, %.2f}", kind->name, field, w[0], w[1],
                w[2], w[3], w[4], w[5]);
    if (kind->origin == Origin::Lookup) {
      std::printf("; without it, %.3f", Regression(samples, kind).accuracy());
    }
    std::printf("\n");
  }
}

} // namespace

void Fit::observe(const Evidence& evidence, Token truth) {
  const auto& [stepped, instant, after_forced, noise] = evidence;
  if (!instant.empty()) {
    alone_.push_back({.options = {nullptr, instant, noise}, .truth = truth});
  }
  if (stepped) {
    beside_stepped_.push_back({.options = {&*stepped, instant, noise}, .truth = truth});
    const auto found = std::ranges::find(stepped->ranked, truth, &Candidate::token);
    ranks_.push_back(
        found == stepped->ranked.end() ? -1 : static_cast<int>(found - stepped->ranked.begin()));
  }
}

void Fit::print() const {
  if (!alone_.empty()) {
    print_weights(alone_, "alone");
  }
  if (ranks_.empty()) {
    return;
  }
  print_weights(beside_stepped_, "beside_stepped");
  const auto accepted = static_cast<double>(std::ranges::count(ranks_, 0));
  const auto poor = static_cast<double>(
      std::ranges::count_if(ranks_, [](int rank) { return rank < 0 || rank >= kProbedRank; }));
  std::printf("The stepped draft's own pick is right at %.3f. Of its misses, %.2f are beyond the "
              "probed rank.\n",
              accepted / length_of(ranks_), poor / (length_of(ranks_) - accepted));
}

} // namespace ssd::benchmarks
