#include "decode/drafter.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace ssd {
namespace {

constexpr int kOptions = 12;          // the pick and its runners-up
constexpr std::size_t kStepWidth = 8; // branches that share one read of the weights
// Every step takes memory bandwidth from a target on the CPU, so long shots are left alone.
constexpr double kLeastGain = 0.015;
constexpr int kWindow = 256;
constexpr std::size_t kQuoteLength = 3;

// In a long text most of a step is attention, and what lies far back seldom improves a small
// model's guess, unless the text is quoting it.
int window_for(Tokens text) {
  if (text.size() <= kWindow) {
    return 0;
  }
  const Tokens distant = text.first(text.size() - kWindow);
  return std::ranges::search(distant, text.last(kQuoteLength)).empty() ? kWindow : 0;
}

} // namespace

Drafter::Drafter(Model& model, const Vocabulary& vocabulary, int target_vocabulary)
    : model_(model), vocabulary_(vocabulary), limits_(model.limits()),
      shared_vocabulary_(std::min(limits_.vocabulary, target_vocabulary)),
      sequences_(model, kMaxBranches) {}

void Drafter::begin_reply(Tokens prompt, Sampler& sampler, const DraftSettings& settings) {
  sampler_ = &sampler;
  settings_ = settings;
  model_.set_threads(settings.threads);
  sequences_.count_from(static_cast<int>(prompt.size()));
  prompt_length_ = prompt.size();
  text_.clear();
  guesses_.clear();
  advance(prompt);
}

void Drafter::end_reply(Tokens text) {
  sequences_.adopt(text);
  sampler_ = nullptr;
}

void Drafter::reset() {
  sequences_.clear();
  calibration_ = {};
  step_timings_ = {};
}

void Drafter::read_prompt(const Interrupt& interrupt) {
  if (can_guess(static_cast<int>(text_.size()), {})) {
    sequences_.read(text_, 0, interrupt);
  }
}

void Drafter::advance(Tokens text) {
  const Tokens news = text.subspan(text_.size());
  for (std::size_t i = 0; i < std::min(news.size(), guesses_.size()); ++i) {
    const bool accepted = guesses_[i].token() == news[i];
    calibration_.observe(guesses_[i], accepted);
    if (!accepted) {
      break;
    }
  }
  // A token that only the target knows is padding, and any other stands in for it.
  for (const Token token : news) {
    text_.push_back(token < limits_.vocabulary ? token : 0);
  }
  guesses_.clear();
  branches_.clear();
  // A prompt is read in full, because it may be quoted later.
  model_.set_window(text_.size() > prompt_length_ + 1 ? window_for(text_) : 0);
}

Proposal Drafter::propose(const Prices& prices, const Interrupt& interrupt) {
  const int start = static_cast<int>(text_.size());
  while (can_guess(start, guesses_) && std::ssize(guesses_) < longest_from(start) &&
         prices.worth_extending(guesses_, step_timings_.typical())) {
    const Stopwatch stopwatch;
    if (!guess_next(interrupt)) {
      break;
    }
    step_timings_.add(stopwatch.seconds());
  }
  return {.guesses = guesses_, .length = prices.best_length(sendable(start, guesses_))};
}

void Drafter::fan_out(const Proposal& sent, const Interrupt& interrupt) {
  guesses_ = sent.guesses;
  std::vector<Token> line = text_;
  append_picks(line, guesses_);
  sequences_.adopt(line);
  // The likeliest outcome of all is usually full acceptance, which needs one guess more.
  if (std::ssize(guesses_) == sent.length && can_guess(static_cast<int>(text_.size()), guesses_)) {
    guess_next(interrupt);
  }

  for (int accepted = 0; accepted <= sent.length && accepted < std::ssize(guesses_); ++accepted) {
    const Guess& guess = guesses_[accepted];
    for (const auto& [token, chance] : guess.options) {
      const bool is_pick = token == guess.token();
      if ((is_pick && accepted < sent.length) || vocabulary_.ends_turn(token)) {
        continue;
      }
      const auto drafted = is_pick ? guesses_.begin() + accepted + 1 : guesses_.end();
      branches_.push_back({.outcome = {.accepted = accepted, .next = token},
                           .chance = survival(std::span(guesses_).first(accepted)) * chance,
                           .guesses = {drafted, guesses_.end()}});
    }
  }
  std::ranges::sort(branches_, std::greater(), &Branch::chance);
  branches_.resize(std::min<std::size_t>(branches_.size(), settings_.branches));
}

bool Drafter::grow(const Prices& prices, const Interrupt& interrupt) {
  std::vector<std::pair<double, int>> chosen;
  for (int index = 0; index < std::ssize(branches_); ++index) {
    if (const double gain = gain_from_growing(branches_[index], prices); gain > kLeastGain) {
      chosen.emplace_back(gain, index);
    }
  }
  std::ranges::sort(chosen, std::greater());
  chosen.resize(std::min(chosen.size(), kStepWidth));

  std::vector<std::vector<Token>> texts(chosen.size());
  std::vector<Sequences::Extension> extensions;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    Branch& branch = branches_[chosen[i].second];
    const int sequence = 1 + chosen[i].second;
    write_text(branch, texts[i]);
    if (!std::exchange(branch.forked, true)) {
      sequences_.fork(sequence, Tokens(texts[i]).first(texts[i].size() - 1));
    }
    extensions.push_back({.sequence = sequence, .text = texts[i], .outputs = 1});
  }
  if (extensions.empty() || !sequences_.extend(extensions, interrupt)) {
    return false;
  }
  for (int i = 0; i < std::ssize(chosen); ++i) {
    branches_[chosen[i].second].guesses.push_back(guess_from(i, texts[i]));
  }
  return true;
}

SpeculationCache Drafter::cache(const Prices& prices) const {
  SpeculationCache cache;
  for (const Branch& branch : branches_) {
    if (!branch.guesses.empty()) {
      const int length = prices.best_length(sendable(start_of(branch), branch.guesses));
      cache.push_back({branch.outcome, {.guesses = branch.guesses, .length = length}});
    }
  }
  return cache;
}

int Drafter::start_of(const Branch& branch) const {
  return static_cast<int>(text_.size()) + branch.outcome.accepted + 1;
}

// A round yields one token more than it accepts, and the reply must have room for that one.
int Drafter::longest_from(int start) const {
  return std::clamp(settings_.end - start - 1, 0, settings_.lookahead);
}

// The end of the turn is never sent: the target's pick at that position says as much.
std::span<const Guess> Drafter::sendable(int start, std::span<const Guess> guesses) const {
  if (!guesses.empty() && vocabulary_.ends_turn(guesses.back().token())) {
    guesses = guesses.first(guesses.size() - 1);
  }
  return guesses.first(std::min<std::size_t>(guesses.size(), longest_from(start)));
}

bool Drafter::can_guess(int start, std::span<const Guess> guesses) const {
  return start + std::ssize(guesses) < std::min(settings_.end, limits_.context) &&
         (guesses.empty() || !vocabulary_.ends_turn(guesses.back().token()));
}

// The chance that the next guess is ever used. One guess past the proposal serves its fan-out.
double Drafter::gain_from_growing(const Branch& branch, const Prices& prices) const {
  const int start = start_of(branch);
  const std::span<const Guess> guesses = branch.guesses;
  if (!can_guess(start, guesses) || std::ssize(guesses) > longest_from(start) ||
      prices.best_length(guesses) < std::ssize(guesses)) {
    return 0;
  }
  return branch.chance * survival(guesses);
}

void Drafter::write_text(const Branch& branch, std::vector<Token>& text) const {
  text = text_;
  append_picks(text, std::span(guesses_).first(branch.outcome.accepted));
  text.push_back(branch.outcome.next);
  append_picks(text, branch.guesses);
}

bool Drafter::guess_next(const Interrupt& interrupt) {
  std::vector<Token> line = text_;
  append_picks(line, guesses_);
  if (!sequences_.read(line, 1, interrupt)) {
    return false;
  }
  guesses_.push_back(guess_from(0, line));
  return true;
}

Guess Drafter::guess_from(int output, Tokens history) {
  const std::span<const float> logits = sequences_.logits(output).first(shared_vocabulary_);
  return calibration_.guess(sampler_->rank(logits, history, kOptions));
}

} // namespace ssd
