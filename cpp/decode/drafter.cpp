#include "decode/drafter.h"

#include <algorithm>

namespace ssd {
namespace {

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

Drafter::Drafter(Model& model, int target_vocabulary)
    : model_(model), limits_(model.limits()),
      shared_vocabulary_(std::min(limits_.vocabulary, target_vocabulary)), sequences_(model) {}

void Drafter::begin_reply(Tokens prompt, const Strategy& strategy, Sampler& sampler) {
  strategy_ = &strategy;
  sampler_ = &sampler;
  sequences_.count_from(length_of(prompt));
  tokens_read_ = sequences_.turn_to(readable(prompt));
}

void Drafter::end_reply(Tokens text) {
  sequences_.keep(readable(text));
  strategy_ = nullptr;
  sampler_ = nullptr;
}

bool Drafter::read(Tokens text, const Interrupt& interrupt) {
  model_.set_window(0); // any of it may be quoted later
  const bool finished = sequences_.read(readable(text), interrupt);
  tokens_read_ = finished ? length_of(text) : tokens_read_;
  return finished;
}

std::vector<Guess> Drafter::guess(Tokens text, std::span<const Path> paths,
                                  const Interrupt& interrupt) {
  std::vector<Path> readable_paths(paths.size());
  std::ranges::transform(paths, readable_paths.begin(),
                         [&](const Path& path) { return readable(path); });
  model_.set_window(window_for(text));
  std::vector<Guess> guesses;
  if (sequences_.evaluate(readable(text), readable_paths, interrupt)) {
    tokens_read_ = length_of(text);
    for (const Path& path : paths) {
      guesses.push_back(
          guess_token(*strategy_, *sampler_, logits(length_of(guesses)), joined(text, path)));
    }
  }
  return guesses;
}

std::vector<Guess> Drafter::review(Tokens text, int length, const Interrupt& interrupt) {
  const Tokens known = text.first(text.size() - 1);
  const int start = std::max(0, length_of(known) - length);
  const int count = (length_of(known) - start + 1) / 2; // the first half only sets the scene
  const std::vector<Token> excerpt =
      readable(joined(known.first(std::min(tokens_read_, start)), known.subspan(start)));
  model_.set_window(window_for(excerpt));
  std::vector<Guess> guesses;
  if (sequences_.evaluate_last(excerpt, count, interrupt)) {
    for (int output = 0; output < count; ++output) {
      const Tokens history = text.first(text.size() - count + output);
      guesses.push_back(guess_with_shared_noise(*sampler_, logits(output), history));
    }
  }
  return guesses;
}

// A token that only the target knows is padding, and any other stands in for it.
std::vector<Token> Drafter::readable(Tokens text) const {
  std::vector<Token> tokens(text.begin(), text.end());
  std::ranges::replace_if(tokens, [&](Token token) { return token >= limits_.vocabulary; }, 0);
  return tokens;
}

std::span<const float> Drafter::logits(int output) const {
  return sequences_.logits(output).first(shared_vocabulary_);
}

} // namespace ssd
