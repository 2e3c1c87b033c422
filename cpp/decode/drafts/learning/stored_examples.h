// Keeps a datastore's examples in a prompt store, so that later processes begin with them.
#pragma once

#include <deque>

#include "decode/cache/prompt_store.h"
#include "decode/drafts/learning/datastore.h"

namespace ssd {

// An entry holds a run of examples. Processes that share the store each write entries of their own,
// and the next to start reads them all.
class StoredExamples {
public:
  // Fills the empty `examples` from the store. Both must outlive this.
  StoredExamples(Datastore& examples, PromptStore& store, const ModelLimits& target);

  // Stores what has been added since, unless that is very little.
  void save();

private:
  struct Entry {
    PromptStore::Id id;
    int examples;
  };

  Datastore& examples_;
  PromptStore& store_;
  std::deque<Entry> entries_; // The newest is first.
  std::int64_t saved_ = 0;
};

} // namespace ssd
