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

int KvTree::keep(Tokens text) {
  const int held = focus(text);
  cache_.truncate(trunk(), held);
  for (Sequence& sequence : own_sequences()) {
    cache_.truncate(sequence, shared_cells(sequence, trunk()));
  }
  return trunk().size();
}

int KvTree::borrow(Tokens text) {
  const auto usable = [&](const CachedText& cached) {
    return cache_.model_.resumable(cached.sequence, common_prefix(cached.tokens, text));
  };
  const CachedText& source = *cache_.closest_to(text);
  if (const int found = usable(source); found > usable(trunk())) {
    trunk().fork_from(cache_.model_, source, found);
  }
  const int kept = keep(text);
  if (const int length = cache_.model_.resumable(slot().trunk, kept); length < kept) {
    keep(text.first(length));
    return focus(text);
  }
  return kept;
}

int KvTree::switch_to(Tokens prompt) {
  const CachedText& source = *cache_.closest_to(prompt);
  const int kept = common_prefix(trunk().tokens, prompt);
  const int found = common_prefix(source.tokens, prompt);
  if (trunk().size() - kept >= PrefixCache::kWorthKeeping) {
    cache_.prefix_cache_.store(trunk(), slot().continued);
  }
  slot().continued = 2 * found > (found > kept ? source.size() : trunk().size());
  slot().since = ++cache_.texts_;
  borrow(prompt);
  cache_.make_room();
  return held();
}

// With one slot the text stays where it is, which needs no prefix cache.
void KvTree::finish(Tokens text) {
  release();
  const int length = keep(text);
  cache_.stored_.save(trunk(), length, 0);
  if (cache_.limits_.replies > 1 && cache_.limits_.prefix_cache_sequences() > 0) {
    cache_.prefix_cache_.store(trunk(), slot().continued);
    keep({});
    cache_.make_room();
  }
}

bool KvTree::reserve(Tokens text) {
  focus(text);
  cache_.make_room(&slot());
  return slot().is_reserved;
}

void KvTree::restore(Tokens text, const Interrupt& interrupt) {
  if (focus(text) < length_of(text)) {
    cache_.stored_.restore(trunk(), slot_, text, cache_.cells_, interrupt);
    trunk().matched = trunk().size();
  }
}

void KvTree::save_prefill(Tokens prompt) {
  const int read = focus(prompt);
  const int to_come = length_of(prompt) - read;
  cache_.stored_.save(trunk(), read - (to_come == 0 ? kPrefillLag : 0), to_come);
}

bool KvTree::read(Tokens text, const Interrupt& interrupt) {
  std::vector<Input> batch;
  for (int held = focus(text); held < length_of(text); held = trunk().matched = trunk().size()) {
    batch.clear();
    const int end = std::min(length_of(text), end_of_pass(held, held + cache_.limits_.batch));
    for (int at = held; at < end; ++at) {
      batch.push_back(input(text[at], at, slot().trunk));
    }
    evaluations.add(batch);
    if (!cache_.run(batch, interrupt)) {
      return false;
    }
    send_states(text, held, length_of(batch));
  }
  return true;
}

bool KvTree::add_to_pass(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) {
  std::vector<Input>& batch = cache_.pending_;
  const int base = length_of(text);
  const int first = length_of(batch);
  const int room = cache_.limits_.batch - first - tree_size(paths);
  if (first > 0 && room < 0) {
    return false;
  }
  if (const int held = focus(text); base - held > room + 1 || end_of_pass(held, base) < base) {
    if (!read(all_but_last(text), interrupt)) {
      return false;
    }
    focus(text);
  }

  // In sorted order, each path shares its longest prefix with the one just before it.
  std::vector<int> order(paths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int index) -> const Path& { return paths[index]; });

  outputs_.resize(paths.size());
  std::vector<int> line; // These inputs continue `sequence`.
  const Sequence* sequence = &trunk();
  Tokens last;
  for (const int index : order) {
    const Tokens path = paths[index];
    const int common = base + common_prefix(std::exchange(last, path), path) - sequence->size();
    if (line.empty() || common <= 0) {
      const auto [source, length] = longest_start(text, path);
      sequence = &claim(*source, length);
      line.clear();
    } else if (common < length_of(line)) {
      sequence = &claim(*sequence, sequence->size());
      line.resize(common);
      for (const int shared : line) {
        batch[shared].sequences.set(sequence->sequence);
      }
    }
    for (int at = sequence->size() + length_of(line); at < base + length_of(path); ++at) {
      line.push_back(length_of(batch));
      const Token token = at < base ? text[at] : path[at - base];
      batch.push_back(input(token, at, sequence->sequence));
    }
    outputs_[index] = line.back();
    batch[line.back()].wants_logits = true;
  }
  evaluations.add(std::span(batch).subspan(first));
  return true;
}

bool KvTree::evaluate(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) {
  if (!add_to_pass(text, paths, interrupt)) {
    return false;
  }
  const int first_position = cache_.pending_.front().position;
  if (!run_pass(interrupt)) {
    return false;
  }
  send_states(text, first_position, length_of(text) - 1 - first_position);
  return true;
}

bool KvTree::evaluate_last(Tokens text, int count, const Interrupt& interrupt) {
  const Tokens ending = text.last(count - 1);
  std::vector<Path> paths(count);
  for (int length = 0; length < count; ++length) {
    paths[length].assign(ending.begin(), ending.begin() + length);
  }
  const Tokens before = text.first(text.size() - ending.size());
  keep(all_but_last(before));
  return evaluate(before, paths, interrupt);
}

// Makes `text` the current one, and returns how much of it is cached. Paths that depart from it are
// cut back only to where they depart, since sharing those cells again would take time.
int KvTree::focus(Tokens text) {
  Sequence& old_trunk = trunk();
  const int known = common_prefix(old_trunk.tokens, text);
  old_trunk.matched = known;
  for (Sequence& sequence : own_sequences()) {
    const int skipped = std::min(known, shared_cells(sequence, old_trunk));
    sequence.matched =
        skipped + common_prefix(Tokens(sequence.tokens).subspan(skipped), text.subspan(skipped));
    slot().trunk = sequence.matched > trunk().matched ? sequence.sequence : slot().trunk;
  }
  slot().length = length_of(text);
  if (trunk().matched < length_of(text)) {
    cache_.truncate(trunk(), trunk().matched);
  }
  for (Sequence& sequence : own_sequences()) {
    if (sequence.matched < length_of(text)) {
      cache_.truncate(sequence, std::min(sequence.matched, shared_cells(sequence, trunk())));
    }
  }
  return trunk().matched;
}

// Returns the sequence with the longest prefix of `text` and `path`, and that length. The last
// token is not counted, because it must be evaluated for its logits.
std::pair<KvTree::Sequence*, int> KvTree::longest_start(Tokens text, Tokens path) const {
  std::tuple<int, bool, bool, int> best{-1, false, false, 0};
  for (const Sequence& sequence : own_sequences()) {
    int held = sequence.matched;
    if (held == length_of(text)) {
      held += common_prefix(Tokens(sequence.tokens).subspan(held), path);
    }
    held = std::min(held, length_of(text) + length_of(path) - 1);
    best = std::max(best, {held, held == sequence.size() && !claimed(sequence),
                           &sequence == &trunk(), sequence.sequence});
  }
  return {&cache_.sequences_[std::get<3>(best)], std::get<0>(best)};
}

// Returns a sequence for this batch that holds the first `length` cells of `source`. The first
// choice is `source`, if it holds no more than that; then a sequence that holds no path, ours
// before another slot's; then the least recently used.
KvTree::Sequence& KvTree::claim(const Sequence& source, int length) {
  const auto loss = [&](const Sequence& each) {
    const KvCache::Slot& owner = cache_.slots_[each.slot];
    const bool is_ours = each.slot == slot_;
    const bool holds_a_path = each.size() > owner.length;
    return std::tuple(claimed(each) || (!is_ours && owner.trunk == each.sequence),
                      &each != &source || each.size() > length, holds_a_path ? each.used_in : 0,
                      !is_ours, is_ours ? -each.size() : each.size());
  };
  Sequence& chosen = *std::ranges::min_element(cache_.sequences_, {}, loss);
  chosen.fork_from(cache_.model_, source, length);
  chosen.matched = std::min(chosen.size(), source.matched);
  chosen.slot = slot_;
  chosen.used_in = cache_.batches_;
  return chosen;
}

// The last pass began with `count` tokens of `text`.
void KvTree::send_states(Tokens text, int first_position, int count) const {
  for (int index = 0; state_sink_ && index < count; ++index) {
    if (SharedState state = cache_.model_.state(index)) {
      state_sink_(text.first(first_position + index + 1), std::move(state));
    }
  }
}

} // namespace ssd
