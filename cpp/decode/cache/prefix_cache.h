// Earlier texts, kept in spare sequences of a model's KV cache in case a prompt returns to them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "decode/model.h"

namespace ssd {

struct CachedText {
  std::vector<Token> tokens;
  std::vector<std::uint64_t> cells; // an id for each; texts that share one share all before it
};

int shared_cells(const CachedText& a, const CachedText& b);

// Holds at most ModelLimits::prefix_cache cells.
class PrefixCache {
public:
  explicit PrefixCache(Model& model);

  struct Hit {
    int sequence;
    CachedText text; // as far as it matches the prompt
  };
  // Stores `held`, the text in `sequence`, if `prompt` would discard much of it. Returns a stored
  // text that matches more of the prompt than `held` does, if there is one.
  std::optional<Hit> exchange(int sequence, const CachedText& held, Tokens prompt);
  // Brings it back within its capacity. Call after each exchange(), once the hit has been used.
  void evict();
  void clear();

private:
  struct Slot {
    int sequence;
    CachedText text;
    int stored_at = 0; // the number of that prompt; zero if it is to be evicted
  };

  void store(int sequence, const CachedText& text);
  void cut(Slot& slot, int length);

  Model& model_;
  int capacity_;
  std::vector<Slot> slots_; // between calls the last is empty
  int prompts_ = 0;
  int conversation_stored_at_ = -1; // the latest text that had been continued
  bool continued_ = false;          // the last prompt went on from an earlier text
};

} // namespace ssd
