#include "decode/cache/kv_cache.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "decode/cache/target_text.h"
#include "decode/clock.h"

namespace ssd {

KvCache::KvCache(Model& model, PromptStore* store)
    : model_(model), limits_(model.limits()), sequences_(limits_.sequences),
      slots_(limits_.replies), prefix_cache_(model), stored_(model, store) {
  for (int index = 0; index < length_of(sequences_); ++index) {
    sequences_[index].sequence = index;
  }
  for (int index = 0; index < length_of(slots_); ++index) {
    slots_[index].trunk = sequences_[index].slot = index;
  }
}

bool KvCache::run_pass(const Interrupt& interrupt) {
  ++batches_;
  last_pass_size_ = 0;
  std::vector<Input> batch = std::exchange(pending_, {});
  return batch.empty() || run(batch, interrupt);
}

void KvCache::clear() {
  ++batches_;
  pending_.clear();
  for (Sequence& sequence : sequences_) {
    sequence.clear(model_);
    sequence.matched = 0;
  }
  for (Slot& slot : slots_) {
    slot.is_reserved = slot.continued = false;
  }
  prefix_cache_.clear();
}

// Of the trunks and the stored texts, one that matches most of `text`.
const CachedText* KvCache::closest_to(Tokens text) const {
  const CachedText* best = prefix_cache_.closest_to(text);
  for (const Slot& slot : slots_) {
    const Sequence& trunk = sequences_[slot.trunk];
    if (best == nullptr || common_prefix(trunk.tokens, text) > common_prefix(best->tokens, text)) {
      best = &trunk;
    }
  }
  return best;
}

// Cells go to the reserved slots, then to the one that is asking if its whole text fits, then to
// the other slots, and last to the prefix cache. Shared cells count once.
void KvCache::make_room(Slot* asking) {
  std::vector<Slot*> order(slots_.size());
  std::ranges::transform(slots_, order.begin(), [](Slot& slot) { return &slot; });
  std::ranges::sort(order, {}, [&](const Slot* slot) {
    return std::tuple(slot == asking || !slot->is_reserved, slot != asking, slot->since);
  });

  int room = limits_.context + limits_.prefix_cache;
  std::vector<const CachedText*> counted;
  const auto cells_for = [&](const Slot& slot, int length) {
    return std::max(0, length - shared_cells(sequences_[slot.trunk], counted));
  };
  std::vector<Slot*> unreserved;
  for (Slot* slot : order) {
    if (slot == asking) {
      slot->is_reserved = cells_for(*slot, slot->length) <= room;
    }
    if (slot->is_reserved) {
      room -= cells_for(*slot, slot->length);
      counted.push_back(&sequences_[slot->trunk]);
    } else {
      unreserved.push_back(slot);
    }
  }

  std::ranges::sort(unreserved, {}, &Slot::since);
  for (const Slot* slot : unreserved) {
    const Sequence& trunk = sequences_[slot->trunk];
    if (const int excess = cells_for(*slot, trunk.size()) - std::max(0, room); excess > 0) {
      const int length = trunk.size() - excess;
      for (Sequence& sequence : sequences_) {
        truncate(sequence, sequence.slot == trunk.slot ? length : sequence.size());
      }
    }
    room -= cells_for(*slot, trunk.size());
    counted.push_back(&trunk);
  }
  prefix_cache_.evict(std::move(counted), slots_.size() > 1 ? room : limits_.prefix_cache);
}

void KvCache::truncate(Sequence& sequence, int length) {
  sequence.truncate(model_, length);
  sequence.matched = std::min(sequence.matched, sequence.size());
}

bool KvCache::run(std::vector<Input>& batch, const Interrupt& interrupt) {
  const auto for_each_sequence = [&](const Input& input, auto action) {
    for (Sequence& sequence : sequences_) {
      if (input.sequences[sequence.sequence]) {
        action(sequence);
      }
    }
  };
  last_pass_size_ = length_of(batch);
  for (Input& input : batch) {
    int slot = 0;
    ++cells_;
    for_each_sequence(input, [&](Sequence& sequence) {
      sequence.tokens.push_back(input.token);
      sequence.cells.push_back(cells_);
      slot = sequence.slot;
    });
    input.slot = slot;
    input.settled = slots_[slot].length;
    if (slots_[slot].complete) {
      slots_[slot].complete(input);
    }
  }

  const auto take_back = [&] {
    for (const Input& input : batch) {
      for_each_sequence(input, [&](Sequence& sequence) { truncate(sequence, input.position); });
    }
  };
  try {
    if (const Stopwatch stopwatch;
        complete_pictures(batch, interrupt) && model_.evaluate(batch, interrupt)) {
      stored_.observe_pass(length_of(batch), stopwatch.seconds());
      return true;
    }
  } catch (...) {
    take_back();
    throw;
  }
  take_back();
  return false;
}

} // namespace ssd
