// Decides what goes from a model's cache to a PromptStore, and brings it back.
#pragma once

#include "decode/cache/prefix_cache.h"
#include "decode/cache/prompt_store.h"

namespace ssd {

class StoredTexts {
public:
  // With a null `store` it does nothing.
  StoredTexts(Model& model, PromptStore* store) : model_(model), store_(store) {}

  // Saving is worth it only while passes like this one are slower than the disk.
  void observe_pass(int tokens, double seconds);

  // Extends `cached`, which is a prefix of `text`, as far as the store can. `last_cell` counts the
  // ids of cells.
  void restore(CachedText& cached, int slot, Tokens text, std::uint64_t& last_cell,
               const Interrupt& interrupt);
  // Stores what is missing of the first `length` tokens. A prefill with `tokens_to_come` may leave
  // some for its next call. A failure only leaves them unsaved.
  void save(const CachedText& cached, int length, int tokens_to_come);

private:
  bool try_restoring(SavableCache& cache, CachedText& cached, int slot, Tokens text,
                     std::uint64_t& last_cell, const Interrupt& interrupt);
  void save_or_throw(SavableCache& cache, int sequence, Tokens text, int tokens_to_come);
  bool save_cells(SavableCache& cache, int sequence, Tokens text, PromptStore::Trail& trail);
  [[nodiscard]] bool pays(int tokens, std::size_t bytes) const;

  Model& model_;
  PromptStore* store_;
  double prefill_seconds_ = 0;
  double prefill_tokens_ = 0;
  std::size_t token_bytes_ = 0; // These two are as large as the last that were saved.
  std::size_t state_bytes_ = 0;
};

} // namespace ssd
