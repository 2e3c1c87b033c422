#include "fit.h"

#include <cmath>
#include <cstdio>
#include <numeric>

namespace ssd::benchmarks {
namespace {

class NotingDrafter final : public Drafter {
public:
  NotingDrafter(std::unique_ptr<Drafter> drafter, Fit::Notes& notes)
      : drafter_(std::move(drafter)), notes_(notes) {}

  Guesses guess(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) override {
    Guesses guesses = drafter_->guess(text, paths, interrupt);
    for (std::size_t i = 0; i < guesses.size(); ++i) {
      if (const std::optional<Guess>& guess = guesses[i]) {
        notes_[hash_of(paths[i], hash_of(text))].instant.push_back(*guess);
      }
    }
    return guesses;
  }
  void observe(const TargetOutput& output) override { drafter_->observe(output); }
  void recycle(Tokens text, Tokens path, const Guess& guess) override {
    notes_[hash_of(path, hash_of(text))].stepped = guess;
    drafter_->recycle(text, path, guess);
  }

private:
  std::unique_ptr<Drafter> drafter_;
  Fit::Notes& notes_;
};

class NotingDraft final : public Draft {
public:
  NotingDraft(std::unique_ptr<Draft> draft, Fit::Notes& notes)
      : draft_(std::move(draft)), notes_(notes) {}

  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& make_sampler,
                                 int slot) override {
    std::unique_ptr<Drafter> drafter = draft_->start(request, make_sampler, slot);
    return drafter ? std::make_unique<NotingDrafter>(std::move(drafter), notes_) : nullptr;
  }

private:
  std::unique_ptr<Draft> draft_;
  Fit::Notes& notes_;
};

// By Newton's method, on one weight at a time.
Coefficients logistic_regression(std::span<const Fit::Sample> samples) {
  Coefficients weights{};
  for (int round = 0; round < 1000; ++round) {
    const std::size_t i = round % weights.size();
    double slope = 0;
    double curvature = 1;
    for (const auto& [features, right] : samples) {
      const double sum = std::inner_product(weights.begin(), weights.end(), features.begin(), 0.0);
      const double expected = 1 / (1 + std::exp(-sum));
      slope += ((right ? 1 : 0) - expected) * features.at(i);
      curvature += expected * (1 - expected) * features.at(i) * features.at(i);
    }
    weights.at(i) += slope / curvature;
  }
  return weights;
}

} // namespace

void Fit::listen_to(Drafts& drafts) {
  for (std::unique_ptr<Draft>& draft : drafts) {
    if (draft->parameters() == 0) {
      draft = std::make_unique<NotingDraft>(std::move(draft), notes_);
    }
  }
}

void Fit::end_reply(Tokens text) {
  for (int length = 1; length < length_of(text); ++length) {
    const auto& [stepped, instant, after_forced] = notes_[hash_of(text.first(length))];
    for (const Guess& guess : instant) {
      add(guess, {}, text[length]);
    }
    if (stepped) {
      add(*stepped, instant, text[length]);
      const auto found = std::ranges::find(stepped->ranked, text[length], &Candidate::token);
      ranks_.push_back(
          found == stepped->ranked.end() ? -1 : static_cast<int>(found - stepped->ranked.begin()));
    }
  }
  notes_.clear();
}

void Fit::add(const Guess& guess, std::span<const Guess> instant, Token truth) {
  samples_[guess.kind].push_back({features_of(guess, instant), guess.token() == truth});
}

void Fit::print() const {
  for (const auto& [kind, samples] : samples_) {
    const auto [a, b, c, d] = logistic_regression(samples);
    const auto right = static_cast<double>(std::ranges::count_if(samples, &Sample::right));
    std::printf("%-10s  weights {%.2f, %.2f, %.2f, %.2f}; %.2f of %d guesses were right\n",
                kind->name, a, b, c, d, right / length_of(samples), length_of(samples));
  }
  const auto share_of_rejections = [&](auto holds) {
    return static_cast<double>(std::ranges::count_if(ranks_, holds)) /
           static_cast<double>(length_of(ranks_) - std::ranges::count(ranks_, 0));
  };
  std::printf("after a rejection: among the runners-up %.2f, beyond the probed rank %.2f\n",
              share_of_rejections([](int rank) { return rank > 0; }),
              share_of_rejections([](int rank) { return rank < 0 || rank >= kProbedRank; }));
}

} // namespace ssd::benchmarks
