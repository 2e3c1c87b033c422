#include "decode/cache/kv_tree.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace ssd {

int tree_size(std::span<const Path> paths) {
  int size = 1;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    int shared = 0;
    for (const Path& earlier : paths.first(index)) {
      shared = std::max(shared, common_prefix(earlier, paths[index]));
    }
    size += length_of(paths[index]) - shared;
  }
  return size;
}

KvTree::KvTree(Model& model)
    : model_(model), sequences_(model.limits().sequences), prefix_cache_(model) {}

int KvTree::keep(Tokens text) {
  const int held = focus(text);
  truncate(trunk_, held);
  for (int sequence = 0; sequence < length_of(sequences_); ++sequence) {
    truncate(sequence, shared(sequence, trunk_));
  }
  return size(trunk_);
}

int KvTree::switch_to(Tokens prompt) {
  if (std::optional<PrefixCache::Hit> hit =
          prefix_cache_.exchange(trunk_, sequences_[trunk_], prompt)) {
    keep({});
    model_.share(hit->sequence, trunk_, 0, length_of(hit->text.tokens));
    static_cast<CachedText&>(sequences_[trunk_]) = std::move(hit->text);
  }
  prefix_cache_.evict();
  return keep(prompt);
}

void KvTree::clear() {
  for (int index = 0; index < length_of(sequences_); ++index) {
    model_.truncate(index, 0);
    sequences_[index] = {};
  }
  prefix_cache_.clear();
}

bool KvTree::read(Tokens text, const Interrupt& interrupt) {
  for (int held = focus(text); held < length_of(text); held = size(trunk_)) {
    batch_.clear();
    for (int at = held; at < std::min(length_of(text), held + model_.limits().batch); ++at) {
      batch_.push_back({text[at], at, std::uint64_t{1} << trunk_, false});
    }
    if (!run_batch(interrupt)) {
      return false;
    }
    send_states(text);
  }
  return true;
}

bool KvTree::evaluate(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) {
  const int base = length_of(text);
  if (base - focus(text) + tree_size(paths) > model_.limits().batch) {
    if (!read(text.first(base - 1), interrupt)) {
      return false;
    }
    focus(text);
  }

  // In sorted order, each path shares its longest prefix with the one just before it.
  std::vector<int> order(paths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int index) -> const Path& { return paths[index]; });

  ++batches_;
  batch_.clear();
  outputs_.resize(paths.size());
  std::vector<int> line; // the inputs that continue `sequence`
  int sequence = trunk_;
  Tokens last;
  for (const int index : order) {
    const Tokens path = paths[index];
    const int common = base + common_prefix(std::exchange(last, path), path) - size(sequence);
    if (line.empty() || common <= 0) {
      const auto [source, length] = longest_start(text, path);
      sequence = claim(source, length, text);
      line.clear();
    } else if (common < length_of(line)) {
      sequence = claim(sequence, size(sequence), text);
      line.resize(common);
      for (const int input : line) {
        batch_[input].sequences.set(sequence);
      }
    }
    for (int at = size(sequence) + length_of(line); at < base + length_of(path); ++at) {
      line.push_back(length_of(batch_));
      const Token token = at < base ? text[at] : path[at - base];
      batch_.push_back({token, at, std::uint64_t{1} << sequence, false});
    }
    outputs_[index] = line.back();
    batch_[line.back()].wants_logits = true;
  }
  if (!run_batch(interrupt)) {
    return false;
  }
  send_states(text.first(base - 1));
  return true;
}

bool KvTree::evaluate_last(Tokens text, int count, const Interrupt& interrupt) {
  const Tokens ending = text.last(count - 1);
  std::vector<Path> paths(count);
  for (int length = 0; length < count; ++length) {
    paths[length].assign(ending.begin(), ending.begin() + length);
  }
  const Tokens before = text.first(text.size() - ending.size());
  keep(before.first(before.size() - 1));
  return evaluate(before, paths, interrupt);
}

// Makes `text` the current one, and returns how much of it is cached. Paths that depart from it are
// cut back only to where they depart, since sharing those cells again would take time.
int KvTree::focus(Tokens text) {
  const int old_trunk = trunk_;
  const int known = common_prefix(sequences_[old_trunk].tokens, text);
  sequences_[old_trunk].matched = known;
  for (int index = 0; index < length_of(sequences_); ++index) {
    Sequence& sequence = sequences_[index];
    const int skipped = std::min(known, shared(index, old_trunk));
    sequence.matched =
        skipped + common_prefix(Tokens(sequence.tokens).subspan(skipped), text.subspan(skipped));
    trunk_ = sequence.matched > sequences_[trunk_].matched ? index : trunk_;
  }
  if (sequences_[trunk_].matched < length_of(text)) {
    truncate(trunk_, sequences_[trunk_].matched);
  }
  for (int index = 0; index < length_of(sequences_); ++index) {
    if (sequences_[index].matched < length_of(text)) {
      truncate(index, std::min(sequences_[index].matched, shared(index, trunk_)));
    }
  }
  return sequences_[trunk_].matched;
}

// The sequence with the longest prefix of `text` and `path`, and that length. The last token is not
// counted, because it must be evaluated for its logits.
std::pair<int, int> KvTree::longest_start(Tokens text, Tokens path) const {
  std::tuple<int, bool, bool, int> best;
  for (int index = 0; index < length_of(sequences_); ++index) {
    int held = sequences_[index].matched;
    if (held == length_of(text)) {
      held += common_prefix(Tokens(sequences_[index].tokens).subspan(held), path);
    }
    held = std::min(held, length_of(text) + length_of(path) - 1);
    best = std::max(best, {held, held == size(index) && !claimed(index), index == trunk_, index});
  }
  return {std::get<3>(best), std::get<0>(best)};
}

// Returns a sequence for this batch that holds the first `length` cells of `source`. The first
// choice is `source`, if it holds no more than that; then a sequence that holds no path; then the
// least recently used.
int KvTree::claim(int source, int length, Tokens text) {
  const auto loss = [&](int index) {
    const bool holds_a_path = size(index) > length_of(text);
    return std::tuple(claimed(index), index != source || size(index) > length,
                      holds_a_path ? sequences_[index].used_in : 0, -size(index));
  };
  int chosen = 0;
  for (int index = 1; index < length_of(sequences_); ++index) {
    chosen = loss(index) < loss(chosen) ? index : chosen;
  }

  truncate(chosen, std::min(length, shared(chosen, source)));
  Sequence& to = sequences_[chosen];
  const Sequence& from = sequences_[source];
  if (const int begin = size(chosen); chosen != source && begin < length) {
    model_.share(source, chosen, begin, length);
    to.tokens.insert(to.tokens.end(), from.tokens.begin() + begin, from.tokens.begin() + length);
    to.cells.insert(to.cells.end(), from.cells.begin() + begin, from.cells.begin() + length);
    to.matched = std::min(length, from.matched);
  }
  to.used_in = batches_;
  return chosen;
}

void KvTree::truncate(int sequence, int length) {
  if (length < size(sequence)) {
    Sequence& cut = sequences_[sequence];
    const int left = model_.truncate(sequence, length);
    cut.tokens.resize(left);
    cut.cells.resize(left);
    cut.matched = std::min(cut.matched, left);
  }
}

bool KvTree::run_batch(const Interrupt& interrupt) {
  const auto for_each_cell = [&](auto action) {
    for (int index = 0; index < length_of(batch_); ++index) {
      for (int sequence = 0; sequence < length_of(sequences_); ++sequence) {
        if (batch_[index].sequences[sequence]) {
          action(index, sequence);
        }
      }
    }
  };
  for_each_cell([&](int index, int sequence) {
    sequences_[sequence].tokens.push_back(batch_[index].token);
    sequences_[sequence].cells.push_back(cells_ + index);
  });
  cells_ += batch_.size();
  if (counter_) {
    counter_->add(batch_);
  }

  const auto take_back = [&] {
    for_each_cell([&](int index, int sequence) { truncate(sequence, batch_[index].position); });
  };
  try {
    if (model_.evaluate(batch_, interrupt)) {
      return true;
    }
  } catch (...) {
    take_back();
    throw;
  }
  take_back();
  return false;
}

void KvTree::send_states(Tokens text) const {
  for (int index = 0; state_sink_ && index < length_of(batch_); ++index) {
    const int length = batch_[index].position + 1;
    if (SharedState state = length <= length_of(text) ? model_.state(index) : nullptr) {
      state_sink_(text.first(length), std::move(state));
    }
  }
}

} // namespace ssd
