// What the replies on one model share: its KV sequences, its cells, the prefix cache, and the batch
// of its next pass. Each reply has a slot here, and works on it through a KvTree.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "decode/cache/prefix_cache.h"
#include "decode/cache/stored_texts.h"

namespace ssd {

// For one thread at a time.
class KvCache {
public:
  // `store` may be null.
  explicit KvCache(Model& model, PromptStore* store = nullptr);

  // Evaluates all that the trees have added since the last time. If it is interrupted it returns
  // false, and the cache stays as it was.
  bool run_pass(const Interrupt& interrupt);
  [[nodiscard]] bool has_pending_inputs() const { return !pending_.empty(); }
  // Zero if there was nothing to evaluate.
  [[nodiscard]] int last_pass_size() const { return last_pass_size_; }

  // Empties the prefix cache too. It is safe after a failed allocation.
  void clear();

private:
  friend class KvTree;

  struct Sequence : CachedText {
    int slot = 0;              // that used it last
    int matched = 0;           // its common prefix with that slot's text
    std::uint64_t used_in = 0; // the last batch to extend it
  };
  struct Slot {
    int trunk = 0;            // the sequence that holds most of its text; no other slot takes it
    int length = 0;           // of that text
    bool is_reserved = false; // there are cells for all of it, and none is taken away
    bool continued = false;   // see PrefixCache::store
    std::uint64_t since = 0;  // when it took up that text; the latest gives way first
    std::function<void(Input&)> complete;
  };

  [[nodiscard]] const CachedText* closest_to(Tokens text) const;
  void make_room(Slot* asking = nullptr);
  void truncate(Sequence& sequence, int length);
  bool run(std::vector<Input>& batch, const Interrupt& interrupt);

  Model& model_;
  ModelLimits limits_;
  std::vector<Sequence> sequences_;
  std::vector<Slot> slots_;
  PrefixCache prefix_cache_;
  StoredTexts stored_;
  std::vector<Input> pending_;
  std::uint64_t batches_ = 1; // the number of the pending one
  std::uint64_t cells_ = 0;
  std::uint64_t texts_ = 0;
  int last_pass_size_ = 0;
};

} // namespace ssd
