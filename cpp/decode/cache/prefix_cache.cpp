#include "decode/cache/prefix_cache.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace ssd {

void CachedText::truncate(Model& model, int length) {
  if (length < size()) {
    const int left = model.truncate(sequence, length);
    tokens.resize(left);
    cells.resize(left);
  }
}

void CachedText::fork_from(Model& model, const CachedText& source, int length) {
  truncate(model, std::min(length, shared_cells(*this, source)));
  if (const int begin = size(); &source != this && begin < length) {
    model.fork(source.sequence, sequence, begin, length);
    tokens.insert(tokens.end(), source.tokens.begin() + begin, source.tokens.begin() + length);
    cells.insert(cells.end(), source.cells.begin() + begin, source.cells.begin() + length);
  }
}

void CachedText::clear(Model& model) {
  model.truncate(sequence, 0);
  tokens.clear();
  cells.clear();
}

int shared_cells(const CachedText& a, const CachedText& b) {
  const std::span both(a.cells.data(), std::min(a.cells.size(), b.cells.size()));
  const auto is_shared = [&](const std::uint64_t& cell) {
    return cell == b.cells[&cell - a.cells.data()];
  };
  return static_cast<int>(std::ranges::partition_point(both, is_shared) - both.begin());
}

int shared_cells(const CachedText& text, std::span<const CachedText* const> others) {
  int most = 0;
  for (const CachedText* other : others) {
    most = std::max(most, shared_cells(text, *other));
  }
  return most;
}

PrefixCache::PrefixCache(Model& model) : model_(model) {
  entries_.resize(model.limits().prefix_cache_sequences());
  for (int sequence = model.limits().sequences; Entry& entry : entries_) {
    entry.sequence = sequence++;
  }
}

void PrefixCache::store(const CachedText& text, bool continued) {
  if (!entries_.empty()) {
    entries_.back().fork_from(model_, text, text.size());
    entries_.back().stored_at = ++stores_;
    conversation_stored_at_ = continued ? stores_ : conversation_stored_at_;
  }
}

const CachedText* PrefixCache::closest_to(Tokens prompt) const {
  const auto best = std::ranges::max_element(
      entries_, {}, [&](const Entry& entry) { return common_prefix(entry.tokens, prompt); });
  return best != entries_.end() ? &*best : nullptr;
}

// The text that was stored last has the first claim. Next is the latest one that had been
// continued, so that a run of one-off requests cannot evict a conversation. Shared cells count
// once.
void PrefixCache::evict(std::vector<const CachedText*> in_use, int room) {
  std::ranges::sort(entries_, std::greater(), [&](const Entry& entry) {
    return std::tuple(entry.stored_at == stores_, entry.stored_at == conversation_stored_at_,
                      entry.stored_at);
  });
  for (Entry& entry : entries_) {
    const int free = shared_cells(entry, in_use);
    const int own = std::min(room, entry.size() - free);
    if (own >= kWorthKeeping && &entry != &entries_.back()) {
      entry.truncate(model_, free + own);
      room -= own;
      in_use.push_back(&entry);
    } else {
      entry.truncate(model_, 0);
      entry.stored_at = 0;
    }
  }
}

void PrefixCache::clear() {
  for (Entry& entry : entries_) {
    entry.clear(model_);
    entry.stored_at = 0;
  }
}

} // namespace ssd
