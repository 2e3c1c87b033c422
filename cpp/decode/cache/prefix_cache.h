// Earlier texts, kept in spare sequences of a model's KV cache in case a prompt returns to them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "decode/model.h"

namespace ssd {

// What one KV sequence holds.
struct CachedText {
  int sequence = 0;
  std::vector<Token> tokens;
  std::vector<std::uint64_t> cells; // an id for each; texts that share one share all before it

  [[nodiscard]] int size() const { return length_of(tokens); }
  // May leave less; see Model::truncate.
  void truncate(Model& model, int length);
  // Comes to hold the first `length` cells of `source`, and no others.
  void fork_from(Model& model, const CachedText& source, int length);
  // Safe after a failed allocation.
  void clear(Model& model);
};

int shared_cells(const CachedText& a, const CachedText& b);
// With any one of the others.
int shared_cells(const CachedText& text, std::span<const CachedText* const> others);

class PrefixCache {
public:
  static constexpr int kWorthKeeping = 16; // tokens

  explicit PrefixCache(Model& model);

  // `continued`: its prompt went on from an earlier text. Call evict() before the next store().
  void store(const CachedText& text, bool continued);
  // The stored text that matches most of `prompt`, or null. It lasts until evict().
  [[nodiscard]] const CachedText* closest_to(Tokens prompt) const;
  // Keeps at most `room` cells, beside those of the texts `in_use`.
  void evict(std::vector<const CachedText*> in_use, int room);
  void clear();

private:
  struct Entry : CachedText {
    int stored_at = 0; // counted in stores; zero if it is empty
  };

  Model& model_;
  std::vector<Entry> entries_; // after evict() the last is empty
  int stores_ = 0;
  int conversation_stored_at_ = -1; // the latest text that had been continued
};

} // namespace ssd
