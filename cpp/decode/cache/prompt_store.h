// Where the saved cells and states of one model outlive its process. They form a tree of blocks,
// so texts that begin alike share their first blocks. What a draft has learnt from the model lies
// beside them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "decode/cache/savable_cache.h"

namespace ssd {

// For one thread at a time. Any entry may vanish at any moment.
class PromptStore {
public:
  using Id = std::uint64_t;
  enum class Kind : std::uint8_t { Cells, State, Examples };

  struct State {
    Id id;
    int length;
  };
  // What is stored of a text.
  struct Trail {
    std::vector<Id> blocks;    // They are in order, and the last may match only in part.
    int length = 0;            // They hold the cells of this many of the text's tokens.
    std::vector<State> states; // These lie within that length, in order.
  };

  virtual ~PromptStore() = default;

  // Looks for what other processes have added or removed.
  virtual void refresh() = 0;
  virtual Trail find(Tokens text, int block) = 0;
  // Returns null for an entry that is gone or damaged, and find() will not give it again.
  virtual std::shared_ptr<const Bytes> load(Id entry) = 0;
  // Makes these entries the last to be evicted. The earlier ones outlast the later.
  virtual void keep(std::vector<Id> entries) = 0;

  // Returns whether it can take an entry now, for a text that needs this many bytes in all.
  [[nodiscard]] virtual bool has_room_for(std::size_t text_bytes) = 0;
  // The tokens begin where the whole blocks `before` end. This returns before anything is written.
  virtual Id add(Kind kind, std::span<const Id> before, Tokens tokens, Bytes bytes) = 0;

  // Returns the entries that hold examples, in no order.
  virtual std::vector<Id> examples() = 0;
  // It works as add(), and removes the `replaced` entries once the new one is written.
  virtual Id add_examples(Bytes bytes, std::span<const Id> replaced) = 0;
};

} // namespace ssd
