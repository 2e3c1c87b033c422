#include "decode/cache/stored_texts.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace ssd {
namespace {

constexpr int kShortestText = 64; // A shorter one is read again in a single short pass.
constexpr int kFewestTokens = PrefixCache::kWorthKeeping;
// This is about what a modest disk, the checksum and the copy manage together.
constexpr double kRestoredBytesPerSecond = 500e6;
// In a prefill, states lie at most this far apart. They come closer towards its end, because that
// is where another question about the same document begins to differ.
constexpr int kWidestGap = 2048;
constexpr int kNarrowestGap = 64;

int last_state(const PromptStore::Trail& trail) {
  return trail.states.empty() ? 0 : trail.states.back().length;
}

// Only the last state counts as used, so that the others are evicted before any cell.
std::vector<PromptStore::Id> entries_in_use(PromptStore::Trail trail) {
  if (!trail.states.empty()) {
    trail.blocks.push_back(trail.states.back().id);
  }
  return std::move(trail.blocks);
}

} // namespace

void StoredTexts::observe_pass(int tokens, double seconds) {
  if (tokens > 1 + kMaxLookahead) {
    prefill_seconds_ += seconds;
    prefill_tokens_ += tokens;
  }
}

// Until a prefill has been timed, everything pays.
bool StoredTexts::pays(int tokens, std::size_t bytes) const {
  return tokens * prefill_seconds_ >=
         prefill_tokens_ * static_cast<double>(bytes) / kRestoredBytesPerSecond;
}

void StoredTexts::restore(CachedText& cached, int slot, Tokens text, std::uint64_t& last_cell,
                          const Interrupt& interrupt) {
  SavableCache* cache = store_ != nullptr ? model_.savable() : nullptr;
  if (cache == nullptr || length_of(text) - cached.size() < kFewestTokens) {
    return;
  }
  store_->refresh();
  // A damaged entry leaves the store, so the next try finds what lies before it.
  while (!try_restoring(*cache, cached, slot, text, last_cell, interrupt)) {
  }
}

// Returns false if an entry could not be loaded.
bool StoredTexts::try_restoring(SavableCache& cache, CachedText& cached, int slot, Tokens text,
                                std::uint64_t& last_cell, const Interrupt& interrupt) {
  const int held = cached.size();
  const int block = cache.block();
  const PromptStore::Trail trail = store_->find(text, block);
  const int end = cache.has_state() ? last_state(trail) : trail.length;
  if (end - held < kFewestTokens) {
    return true;
  }
  bool has_loaded = true;
  const auto load = [&](PromptStore::Id entry) {
    std::shared_ptr<const Bytes> bytes = store_->load(entry);
    has_loaded = bytes != nullptr;
    return bytes;
  };
  const auto part = [&](int begin, int stop) {
    return Continuation{.sequence = cached.sequence,
                        .slot = slot,
                        .begin = begin,
                        .tokens = text.first(stop).subspan(begin)};
  };

  int restored = held;
  while (restored < end && !interrupt()) {
    const Continuation more = part(restored, std::min(end, (restored / block + 1) * block));
    for (const Token token : more.tokens) {
      cached.tokens.push_back(token);
      cached.cells.push_back(++last_cell);
    }
    const auto bytes = load(trail.blocks[restored / block]);
    if (!bytes || !cache.restore_cells(more, *bytes)) {
      break;
    }
    restored = more.end();
  }
  if (cache.has_state()) {
    const auto bytes = restored == end ? load(trail.states.back().id) : nullptr;
    restored = bytes && cache.restore_state(part(held, end), *bytes) ? end : held;
  }
  cached.truncate(model_, restored);
  cached.truncate(model_, model_.resumable(cached.sequence, cached.size()));
  store_->keep(entries_in_use(trail));
  return has_loaded;
}

void StoredTexts::save(const CachedText& cached, int length, int tokens_to_come) {
  SavableCache* cache = store_ != nullptr ? model_.savable() : nullptr;
  if (cache != nullptr && length >= kShortestText) {
    try {
      save_or_throw(*cache, cached.sequence, Tokens(cached.tokens).first(length), tokens_to_come);
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the text can be read again
    }
  }
}

void StoredTexts::save_or_throw(SavableCache& cache, int sequence, Tokens text,
                                int tokens_to_come) {
  const int block = cache.block();
  const bool is_last = tokens_to_come == 0;
  int state = cache.has_state() ? cache.savable_state(sequence, length_of(text)) : 0;
  const int gap = state - last_state(store_->find(text.first(state), block));
  const int wanted_gap =
      is_last ? kFewestTokens : std::clamp(tokens_to_come, kNarrowestGap, kWidestGap);
  state = gap >= wanted_gap && pays(gap, state_bytes_ + gap * token_bytes_) ? state : 0;

  // Where there are states, cells are of no use beyond the last.
  const int settled = is_last ? length_of(text) : length_of(text) / block * block;
  const int end = cache.has_state() ? state : settled;
  PromptStore::Trail trail = store_->find(text.first(end), block);
  if (save_cells(cache, sequence, text.first(end), trail) && state > 0 &&
      store_->has_room_for(state * token_bytes_ + state_bytes_)) {
    Bytes bytes = cache.save_state(sequence, state);
    state_bytes_ = bytes.size();
    if (const int before = (state - 1) / block; pays(gap, state_bytes_ + gap * token_bytes_)) {
      store_->add(PromptStore::Kind::State, std::span(trail.blocks).first(before),
                  text.first(state).subspan(static_cast<std::size_t>(before) * block),
                  std::move(bytes));
    }
  }
  if (is_last) {
    store_->keep(entries_in_use(store_->find(text, block)));
  }
}

// Returns whether the trail now covers the text.
bool StoredTexts::save_cells(SavableCache& cache, int sequence, Tokens text,
                             PromptStore::Trail& trail) {
  const int block = cache.block();
  while (trail.length < length_of(text)) {
    const int begin = trail.length / block * block;
    const int end = std::min(length_of(text), begin + block);
    if (!pays(1, token_bytes_) || !store_->has_room_for(end * token_bytes_)) {
      return false;
    }
    Bytes bytes = cache.save_cells(sequence, begin, end);
    token_bytes_ = bytes.size() / (end - begin);
    if (!pays(1, token_bytes_)) {
      return false;
    }
    trail.blocks.resize(begin / block);
    const PromptStore::Id added = store_->add(PromptStore::Kind::Cells, trail.blocks,
                                              text.first(end).subspan(begin), std::move(bytes));
    trail.blocks.push_back(added);
    trail.length = end;
  }
  return true;
}

} // namespace ssd
