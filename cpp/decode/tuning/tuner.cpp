#include "decode/tuning/tuner.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "decode/padding.h"

namespace ssd {
namespace {

constexpr double kThreadScaling = 0.7; // until measured, speed is taken to be threads to this power
constexpr double kSmallModelOverhead = 1.5;
constexpr int kUsualStepWidth = 3;
constexpr int kLongestForecast = 8;
// In `ssd`, a step that the target waits for might instead have been hidden.
constexpr double kPriceOfWaiting = 1.33;

// A larger padded size costs two passes with no replay, and is then held whether it pays or not.
constexpr double kPriceOfGrowing = 1.2;

constexpr double kHysteresis = 1.04; // by which another choice must beat the present one
// Shares of the time that may be lost to reviews of an idle draft, and to trials of each layout.
constexpr double kReviewShare = 0.008;
constexpr double kTrialShare = 0.003;
constexpr double kSecondsBetweenTrials = 4;
// A slow spell of the whole machine is seen only in the layout in use, which then seems the worse.
constexpr double kSecondsToSecondChance = 0.5;

// For the draft to read a token costs about twice what it then saves on a token of the reply,
// times its size relative to the target's.
constexpr double kTokensToRepayReading = 2;
constexpr int kUsualReply = 256;
constexpr int kLongestWaitedFor = 128; // tokens that the target will wait for the draft to read

} // namespace

// Tokens already made without the draft count too, so that a chat of short replies still gets it.
bool Tuner::repays_reading(const Backlog& backlog) const {
  return kTokensToRepayReading * draft_size_ * backlog.tokens <=
         std::min(backlog.tokens_left, kUsualReply) + tokens_without_draft_;
}

RoundSettings Tuner::next_round(const Request& request, int replies, const DraftState& draft) {
  const Mode mode = request.speculation.mode;
  speculating_ = mode != Mode::Ar;
  replies_ = replies;

  const Choice next = mode == Mode::Auto ? choose(request.threads.layouts, draft)
                                         : fixed_choice(request.threads, draft);
  Costs& costs = costs_.at(next.layout);
  if (std::exchange(current_, next).layout != next.layout) {
    costs.target.forget_level();
    costs.draft.forget_level();
  }

  Drafting drafting = next.drafts ? Drafting::On : Drafting::Off;
  if (!next.drafts && draft.usable && repays_reading(draft.backlog) &&
      (seconds_ - drafted_at_) * kReviewShare > costs.draft.seconds(kReviewLength)) {
    drafting = Drafting::Review;
    costs.draft.forget_level();
  }
  if (drafting != Drafting::Off) {
    drafted_at_ = seconds_;
  }
  return {.layout = next.layout, .drafting = drafting, .prices = prices()};
}

void Tuner::observe(std::span<const Pass> passes, std::optional<int> held_size) {
  held_size_ = held_size;
  const int padded = std::min(held_size.value_or(0), CostCurve::kSizes);
  Costs& costs = costs_.at(current_.layout);
  double round_seconds = 0; // from the curves, so that one stall does not distort it
  int tokens = 0;
  for (const Pass& pass : passes) {
    if (pass.kind == Pass::Kind::Reading || pass.kind == Pass::Kind::Abandoned) {
      continue;
    }
    const bool verifies = pass.kind == Pass::Kind::Verifying;
    const int size = verifies ? std::max(pass.tokens, padded) : pass.tokens;
    CostCurve& curve = verifies ? costs.target : costs.draft;
    curve.observe(size, pass.end - pass.begin);
    round_seconds += pass.kind == Pass::Kind::Branching ? 0 : curve.seconds(size);
    tokens += pass.kept;
  }
  seconds_ += round_seconds;
  costs.used_at = seconds_;
  target_measured_in_ = current_.layout;
  if (costs.draft.measured()) {
    draft_measured_in_ = current_.layout;
  }
  tokens_without_draft_ = current_.drafts ? 0 : tokens_without_draft_ + tokens;
  if (speculating_) {
    const double plain_passes = round_seconds / costs.target.seconds(replies_);
    tokens_per_pass_.at(replies_).mean.add(tokens / plain_passes / replies_, plain_passes);
  }
}

// When the draft has failed, or the text has outgrown it, the target takes its cores.
Tuner::Choice Tuner::fixed_choice(const ThreadLayouts& threads, const DraftState& draft) {
  Layout layout = threads.layouts.front();
  if (layout.overlapped && !draft.usable) {
    layout.target_threads = threads.target_alone;
    layout.overlapped = false;
  }
  guess_unmeasured(layout);
  return {.layout = layout, .drafts = draft.usable};
}

void Tuner::guess_unmeasured(const Layout& layout) {
  Costs& costs = costs_[layout];
  const auto borrow = [&](CostCurve Costs::* curve, int Layout::* threads, const Layout& from) {
    const double ratio = static_cast<double>(from.*threads) / layout.*threads;
    costs.*curve = (costs_[from].*curve).scaled(std::pow(ratio, kThreadScaling));
  };
  if (!costs.target.measured() && layout != target_measured_in_) {
    borrow(&Costs::target, &Layout::target_threads, target_measured_in_);
  }
  if (!costs.draft.measured() && draft_measured_in_) {
    borrow(&Costs::draft, &Layout::draft_threads, *draft_measured_in_);
  } else if (!costs.draft.measured() && draft_size_ > 0) {
    costs.draft = CostCurve(costs.target.seconds(1) * draft_size_ * kSmallModelOverhead);
  }
}

Tuner::Choice Tuner::choose(std::span<const Layout> layouts, const DraftState& draft) {
  for (const Layout& layout : layouts) {
    guess_unmeasured(layout);
  }
  const int most_threads = std::ranges::max(layouts, {}, &Layout::target_threads).target_threads;
  const auto reads_for_free = [&](const Layout& layout) {
    return layout.overlapped && layout.target_threads == most_threads;
  };
  // The target need not wait for a draft that can catch up on hardware of its own.
  const bool may_wait =
      repays_reading(draft.backlog) &&
      (draft.backlog.tokens <= kLongestWaitedFor || std::ranges::none_of(layouts, reads_for_free));
  std::vector<Choice> choices;
  for (const Layout& layout : layouts) {
    if (!layout.overlapped) {
      choices.push_back(predict(layout, false, draft));
    }
    if (draft.usable && (reads_for_free(layout) || may_wait)) {
      choices.push_back(predict(layout, true, draft));
    }
  }
  std::ranges::sort(choices, std::greater(), [&](const Choice& choice) {
    const bool is_current = choice.layout == current_.layout && choice.drafts == current_.drafts;
    return choice.tokens_per_second * (is_current ? kHysteresis : 1);
  });

  const Choice& best = choices.front();
  if (best_layout_ != best.layout) {
    overtaken_ = std::exchange(best_layout_, best.layout);
  }
  const auto due = std::ranges::find_if(
      choices, [&](const Choice& choice) { return is_due_a_trial(choice, best); });
  if (due == choices.end()) {
    return best;
  }
  tried_at_ = seconds_;
  if (due->layout == overtaken_) {
    overtaken_.reset();
  }
  return *due;
}

Tuner::Choice Tuner::predict(const Layout& layout, bool drafts, const DraftState& draft) const {
  const Costs& costs = costs_.at(layout);
  Choice best{.layout = layout, .drafts = drafts};
  // The paper's formula: drafting is hidden if every reply hits, as far as it fits beside the
  // verification.
  const double any_misses = 1 - std::pow(draft.hit_rate, replies_);
  const int width = std::min(kUsualStepWidth * replies_, kWidestStep);
  const auto consider = [&](double tokens, double verifying, int steps) {
    const double drafting = steps * costs.draft.seconds(replies_);
    const double branching = (steps + 1) * costs.draft.seconds(width);
    const double seconds = layout.overlapped
                               ? std::max(verifying, branching) + any_misses * drafting
                               : verifying + drafting;
    if (tokens * replies_ / seconds > best.tokens_per_second) {
      best = {layout, drafts, tokens * replies_ / seconds, seconds};
    }
  };
  const double plain = verifying_seconds(costs.target, replies_);
  if (!drafts) {
    consider(1, plain, 0);
    return best;
  }

  // The proposals considered: one token, sent only when the draft is sure; then each length of
  // chain.
  consider(1 + draft.acceptance.when_sure().rate / 2,
           (plain + verifying_seconds(costs.target, 2 * replies_)) / 2, 1);
  double tokens = 1;
  for (int length = 1; length <= std::min(kLongestForecast, CostCurve::kSizes / replies_ - 1);
       ++length) {
    tokens += std::pow(draft.acceptance.rate, length);
    const int steps = (length + draft.tokens_per_step - 1) / draft.tokens_per_step;
    consider(tokens, verifying_seconds(costs.target, (length + 1) * replies_), steps);
  }
  return best;
}

// A trial is one round in a layout that is not the best, to check its estimated costs.
bool Tuner::is_due_a_trial(const Choice& choice, const Choice& best) const {
  const Costs& costs = costs_.at(choice.layout);
  const double loss =
      choice.round_seconds * (1 - choice.tokens_per_second / best.tokens_per_second);
  if (choice.layout == best.layout || (choice.drafts && !best.drafts)) {
    return false;
  }
  const double unused = seconds_ - costs.used_at;
  return (choice.layout == overtaken_ && unused > kSecondsToSecondChance) ||
         (seconds_ - tried_at_ > kSecondsBetweenTrials &&
          (!costs.target.measured() || unused * kTrialShare > loss));
}

double Tuner::verifying_seconds(const CostCurve& target, int tokens) const {
  return target.seconds(held_size_ && tokens > 1 ? padded_size(tokens) : tokens);
}

Prices Tuner::prices() const {
  const Costs& costs = costs_.at(current_.layout);
  const double pace =
      tokens_per_pass_.at(replies_).mean.value() * replies_ / costs.target.seconds(replies_);
  Prices prices;
  for (int proposed = 0; proposed <= kMaxLookahead; ++proposed) {
    const int size = std::min(replies_ + proposed, CostCurve::kSizes);
    // From no padding to the smallest size there is no surcharge, or none might ever be tried.
    const bool grows =
        held_size_ && padded_size(size) > std::max(*held_size_, padded_size(replies_));
    prices.verifying[proposed] =
        pace * verifying_seconds(costs.target, size) * (grows ? kPriceOfGrowing : 1);
  }
  for (int guesses = 1; guesses <= kWidestStep; ++guesses) {
    prices.drafting[guesses] =
        pace * costs.draft.seconds(guesses) * (current_.layout.overlapped ? kPriceOfWaiting : 1);
  }
  return prices;
}

} // namespace ssd
