#include "decode/drafts/draft_model.h"

#include <algorithm>

namespace ssd {
namespace {

constexpr int kWindow = 256;

std::uint64_t three_from(Tokens text, int start) {
  const auto bits = [&](int at) { return static_cast<std::uint64_t>(text[start + at]); };
  return bits(0) << 42 | bits(1) << 21 | bits(2);
}

} // namespace

Drafter::Drafter(Model& model, int target_vocabulary)
    : model_(model), limits_(model.limits()),
      shared_vocabulary_(std::min(limits_.vocabulary, target_vocabulary)), sequences_(model) {}

void Drafter::begin_reply(Tokens prompt, const SpeculationOptions& options, Sampler& sampler) {
  options_ = &options;
  sampler_ = &sampler;
  sequences_.count_from(length_of(prompt));
  history_ = {};
  readable_.clear();
  distant_.clear();
  distant_count_ = 0;
  tokens_read_ = sequences_.switch_to(readable_start(prompt));
}

void Drafter::end_reply(Tokens text) {
  sequences_.keep(readable_start(text));
  options_ = nullptr;
  sampler_ = nullptr;
}

void Drafter::read(Tokens text, const Interrupt& interrupt) {
  model_.set_window(0); // any of it may be quoted later
  if (sequences_.read(readable_start(text), interrupt)) {
    tokens_read_ = length_of(text);
  }
}

std::vector<Guess> Drafter::guess(Tokens text, std::span<const Path> paths,
                                  const Interrupt& interrupt) {
  std::vector<Path> readable_paths(paths.size());
  std::ranges::transform(paths, readable_paths.begin(),
                         [&](const Path& path) { return readable(path); });
  model_.set_window(window_for(text));
  std::vector<Guess> guesses;
  if (sequences_.evaluate(readable_start(text), readable_paths, interrupt)) {
    tokens_read_ = length_of(text);
    for (const Path& path : paths) {
      guesses.push_back(
          guess_token(*options_, *sampler_, logits(length_of(guesses)), history_.with(text, path)));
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
  model_.set_window(window_for(known));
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

Tokens Drafter::readable_start(Tokens text) {
  const std::vector<Token> news = readable(text.subspan(std::min(text.size(), readable_.size())));
  readable_.insert(readable_.end(), news.begin(), news.end());
  return Tokens(readable_).first(text.size());
}

// In a long text most of a step is attention, and what lies far back seldom improves a small
// model's guess, unless the text is quoting it.
int Drafter::window_for(Tokens text) {
  const int length = length_of(text);
  for (; distant_count_ + 3 <= length - kWindow; ++distant_count_) {
    distant_.insert(three_from(text, distant_count_));
  }
  return length <= kWindow || distant_.contains(three_from(text, length - 3)) ? 0 : kWindow;
}

std::span<const float> Drafter::logits(int output) const {
  return sequences_.logits(output).first(shared_vocabulary_);
}

} // namespace ssd
