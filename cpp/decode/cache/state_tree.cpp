#include "decode/cache/state_tree.h"

#include <algorithm>
#include <tuple>

namespace ssd {
namespace {

constexpr int kLongestRead = 32; // A cancellation has to wait for a pass of this many tokens.
constexpr int kMostRepeated = 4; // Each path of a pass may repeat this many tokens of the text.

bool starts_with(Tokens text, Tokens start) {
  return common_prefix(text, start) == length_of(start);
}

std::vector<Input> inputs_for(int sequence, Tokens tokens, int position) {
  std::vector<Input> inputs;
  for (const Token token : tokens) {
    inputs.push_back({token, position++, std::uint64_t{1} << sequence, false});
  }
  return inputs;
}

} // namespace

int StateTree::keep(Tokens text) {
  focus(text);
  for (int sequence = 0; sequence < length_of(forks_); ++sequence) {
    free(sequence);
  }
  return length_of(text_);
}

void StateTree::clear() {
  for (int sequence = 0; sequence < length_of(forks_); ++sequence) {
    model_.truncate(sequence, 0);
    forks_[sequence] = {};
  }
  text_.clear();
}

bool StateTree::read(Tokens text, const Interrupt& interrupt) {
  focus(text);
  while (text_.size() + 1 < text.size()) {
    if (interrupt()) {
      return false;
    }
    const Tokens unread = all_but_last(text).subspan(text_.size());
    const Tokens tokens = unread.first(std::min(length_of(unread), kLongestRead));
    run(inputs_for(trunk_, tokens, length_of(text_)));
    make_trunk(trunk_, tokens);
  }
  return true;
}

bool StateTree::evaluate(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) {
  focus(text);
  const bool lags = length_of(text) - length_of(text_) > kMostRepeated;
  if ((lags && !read(text, interrupt)) || interrupt()) {
    return false;
  }

  ++passes_;
  outputs_.clear();
  std::vector<Input> batch;
  std::vector<std::pair<int, Path>> made; // These hold their tokens only after the pass.
  for (const Path& path : paths) {
    Path tokens = joined(text.subspan(text_.size()), path);
    const int source = nearest(all_but_last(tokens));
    const int known = length_of(forks_[source].tokens);
    const int sequence = vacate(source);
    if (const int length = length_of(text_) + known; sequence != source && length > 0) {
      model_.fork(source, sequence, 0, length);
    }
    forks_[sequence] = {.tokens = {}, .used_in = passes_};

    std::vector<Input> line =
        inputs_for(sequence, Tokens(tokens).subspan(known), length_of(text_) + known);
    if (length_of(batch) + length_of(line) + length_of(paths) > model_.limits().batch &&
        line.size() > 1) {
      run(std::span(line).first(line.size() - 1));
      line.erase(line.begin(), line.end() - 1);
    }
    line.back().wants_logits = true;
    batch.insert(batch.end(), line.begin(), line.end());
    outputs_.push_back(length_of(batch) - 1);
    made.emplace_back(sequence, std::move(tokens));
  }
  run(batch);
  for (auto& [sequence, tokens] : made) {
    forks_[sequence].tokens = std::move(tokens);
  }
  return true;
}

bool StateTree::run_pass(const Interrupt& /*interrupt*/) {
  last_pass_size_ = pass_finished_ ? last_pass_size_ : 0;
  return std::exchange(pass_finished_, std::nullopt).value_or(true);
}

bool StateTree::evaluate_last(Tokens text, int count, const Interrupt& interrupt) {
  if (interrupt()) {
    return false;
  }
  ++passes_;
  const int sequence = vacate(trunk_);
  const int unread = length_of(text) - length_of(text_);
  std::vector<Input> batch;
  if (!text_.empty() && starts_with(text, text_) && unread >= count && unread <= kMaxDepth) {
    model_.fork(trunk_, sequence, 0, length_of(text_));
    batch = inputs_for(sequence, text.last(unread), length_of(text_));
  } else {
    batch = inputs_for(sequence, text.last(std::min(length_of(text), 2 * count)), 0);
  }
  outputs_.clear();
  for (int output = length_of(batch) - count; output < length_of(batch); ++output) {
    batch[output].wants_logits = true;
    outputs_.push_back(output);
  }
  run(batch);
  model_.truncate(sequence, 0);
  return true;
}

// Moves the trunk to the furthest state that is before the last token of `text`.
void StateTree::focus(Tokens text) {
  if (!starts_with(all_but_last(text), text_)) {
    clear();
  }
  const int furthest = nearest(all_but_last(text).subspan(text_.size()));
  make_trunk(furthest, Path(forks_[furthest].tokens));
}

// `sequence` holds the trunk's text and `added`. Forks that do not go on from there are freed.
void StateTree::make_trunk(int sequence, Tokens added) {
  if (sequence != trunk_) {
    model_.truncate(std::exchange(trunk_, sequence), 0);
    forks_[trunk_] = {};
  }
  text_.insert(text_.end(), added.begin(), added.end());
  for (int other = 0; other < length_of(forks_); ++other) {
    Path& tokens = forks_[other].tokens;
    if (tokens.size() > added.size() && starts_with(tokens, added)) {
      tokens.erase(tokens.begin(), tokens.begin() + length_of(added));
    } else {
      free(other);
    }
  }
}

// Returns the sequence that holds the longest prefix of the trunk's text and `tokens`.
int StateTree::nearest(Tokens tokens) const {
  int best = trunk_;
  for (int sequence = 0; sequence < length_of(forks_); ++sequence) {
    const Path& held = forks_[sequence].tokens;
    best = held.size() > forks_[best].tokens.size() && starts_with(tokens, held) ? sequence : best;
  }
  return best;
}

// Frees the least recently used sequence that is not in this pass. If only `spared` is left, it is
// returned as it is.
int StateTree::vacate(int spared) {
  const auto loss = [&](int sequence) {
    const Fork& fork = forks_[sequence];
    const bool is_in_pass = fork.tokens.empty() && fork.used_in == passes_;
    return std::tuple(sequence == trunk_ || is_in_pass, sequence == spared, !fork.tokens.empty(),
                      fork.used_in);
  };
  int chosen = 0;
  for (int sequence = 1; sequence < length_of(forks_); ++sequence) {
    chosen = loss(sequence) < loss(chosen) ? sequence : chosen;
  }
  if (chosen != spared) {
    forks_[spared].used_in = passes_;
    free(chosen);
  }
  return chosen;
}

void StateTree::free(int sequence) {
  if (!forks_[sequence].tokens.empty()) {
    model_.truncate(sequence, 0);
    forks_[sequence] = {};
  }
}

void StateTree::run(std::span<const Input> batch) {
  last_pass_size_ = length_of(batch);
  evaluations.add(batch);
  try {
    model_.evaluate(batch, [] { return false; });
  } catch (...) {
    clear();
    throw;
  }
}

} // namespace ssd
