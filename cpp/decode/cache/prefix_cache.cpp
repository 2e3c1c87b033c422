#include "decode/cache/prefix_cache.h"

#include <algorithm>
#include <functional>
#include <tuple>

namespace ssd {
namespace {

constexpr int kWorthKeeping = 16; // tokens

} // namespace

int shared_cells(const CachedText& a, const CachedText& b) {
  const std::span both(a.cells.data(), std::min(a.cells.size(), b.cells.size()));
  const auto is_shared = [&](const std::uint64_t& cell) {
    return cell == b.cells[&cell - a.cells.data()];
  };
  return static_cast<int>(std::ranges::partition_point(both, is_shared) - both.begin());
}

PrefixCache::PrefixCache(Model& model) : model_(model), capacity_(model.limits().prefix_cache) {
  slots_.resize(capacity_ > 0 ? kPrefixCacheSequences : 0);
  for (int sequence = model.limits().sequences; Slot& slot : slots_) {
    slot.sequence = sequence++;
  }
}

std::optional<PrefixCache::Hit> PrefixCache::exchange(int sequence, const CachedText& held,
                                                      Tokens prompt) {
  if (slots_.empty()) {
    return std::nullopt;
  }
  const auto in_common = [&](const Slot& slot) { return common_prefix(slot.text.tokens, prompt); };
  const int kept = common_prefix(held.tokens, prompt);
  ++prompts_;
  if (length_of(held.tokens) - kept >= kWorthKeeping) {
    store(sequence, held);
  }

  Slot& best = *std::ranges::max_element(slots_, {}, in_common);
  const int found = in_common(best);
  if (found <= kept) {
    continued_ = 2 * kept > length_of(held.tokens);
    return std::nullopt;
  }
  continued_ = 2 * found > length_of(best.text.tokens);
  if (length_of(best.text.tokens) - found < kWorthKeeping) {
    best.stored_at = 0; // the prompt will hold nearly all of it
  }
  Hit hit{.sequence = best.sequence, .text = best.text};
  hit.text.tokens.resize(found);
  hit.text.cells.resize(found);
  return hit;
}

// The text that was just stored has the first claim. Next is the latest one that had been
// continued, so that a run of one-off requests cannot evict a conversation. Shared cells count
// once.
void PrefixCache::evict() {
  std::ranges::sort(slots_, std::greater(), [&](const Slot& slot) {
    return std::tuple(slot.stored_at == prompts_, slot.stored_at == conversation_stored_at_,
                      slot.stored_at);
  });
  int room = capacity_;
  for (auto slot = slots_.begin(); slot != slots_.end(); ++slot) {
    int free = 0;
    for (const Slot& better : std::span(slots_.begin(), slot)) {
      free = std::max(free, shared_cells(slot->text, better.text));
    }
    const int own = std::min(room, length_of(slot->text.tokens) - free);
    const bool stays = slot->stored_at > 0 && own >= kWorthKeeping && slot + 1 != slots_.end();
    cut(*slot, stays ? free + own : 0);
    room -= stays ? own : 0;
  }
}

void PrefixCache::clear() {
  for (Slot& slot : slots_) {
    model_.truncate(slot.sequence, 0);
    slot = {.sequence = slot.sequence, .text = {}};
  }
  continued_ = false;
}

void PrefixCache::store(int sequence, const CachedText& text) {
  Slot& slot = slots_.back();
  slot.text = text;
  slot.stored_at = prompts_;
  conversation_stored_at_ = continued_ ? prompts_ : conversation_stored_at_;
  model_.share(sequence, slot.sequence, 0, length_of(text.tokens));
}

void PrefixCache::cut(Slot& slot, int length) {
  if (length < length_of(slot.text.tokens)) {
    const int left = model_.truncate(slot.sequence, length);
    slot.text.tokens.resize(left);
    slot.text.cells.resize(left);
  }
  slot.stored_at = slot.text.tokens.empty() ? 0 : slot.stored_at;
}

} // namespace ssd
