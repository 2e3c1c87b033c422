// Earlier texts, kept in spare sequences of a model's KV cache in case a prompt returns to them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "decode/model.h"

namespace ssd {

struct CachedText {
  std::vector<Token> tokens;
  std::vector<std::uint64_t> cells; // equal at a position only if equal at all before it
};

int shared_cells(const CachedText& a, const CachedText& b);

// Holds at most ModelLimits::prefix_cache cells.
class PrefixCache {
public:
  explicit PrefixCache(Model& model);

  // Keeps what `prompt` would cost `held`, the text in `sequence`. Returns the sequence of the text
  // that has more in common with the prompt, if there is one, and that start of it. Call tidy()
  // once that has been used.
  struct Find {
    int sequence;
    CachedText text;
  };
  std::optional<Find> exchange(int sequence, const CachedText& held, Tokens prompt);
  void tidy();
  void clear();

private:
  struct Slot {
    int sequence;
    CachedText text;
    int put_at = 0; // counted in prompts; zero if it is to go
  };

  void put(int sequence, const CachedText& text);
  void cut(Slot& slot, int length);

  Model& model_;
  int capacity_;
  std::vector<Slot> slots_; // between calls the last is empty
  int prompts_ = 0;
  int conversation_put_at_ = -1; // the latest text that had been continued
  bool continued_ = false;       // the last prompt went on from an earlier text
};

} // namespace ssd
