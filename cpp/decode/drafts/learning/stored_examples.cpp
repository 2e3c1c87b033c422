#include "decode/drafts/learning/stored_examples.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace ssd {
namespace {

constexpr std::int64_t kVersion = 1;
constexpr int kWorthSaving = 64;
// An entry with fewer examples is written again with the next ones, so that the files stay few.
constexpr int kFullEntry = 4096;

// The examples follow it, the oldest first.
struct Header {
  std::int64_t version;
  std::int64_t written_at; // This is in microseconds since 1970.
};

struct Loaded {
  PromptStore::Id id;
  std::int64_t written_at = 0;
  std::vector<Example> examples = {}; // NOLINT(readability-redundant-member-init): or GCC warns
};

// An entry that is not understood has no examples, and seems to be the oldest.
Loaded load(PromptStore& store, PromptStore::Id id, const ModelLimits& target) {
  const std::shared_ptr<const Bytes> bytes = store.load(id);
  if (!bytes || bytes->size() % sizeof(Example) != sizeof(Header) ||
      bytes->size() == sizeof(Header)) {
    return {.id = id};
  }
  Header header{};
  std::vector<Example> examples(bytes->size() / sizeof(Example));
  std::memcpy(&header, bytes->data(), sizeof header);
  std::memcpy(examples.data(), &(*bytes)[sizeof header], bytes->size() - sizeof header);
  const auto is_valid = [&](const Example& each) { return target.knows(each.successors); };
  if (header.version != kVersion || !std::ranges::all_of(examples, is_valid)) {
    return {.id = id};
  }
  return {.id = id, .written_at = header.written_at, .examples = std::move(examples)};
}

Bytes bytes_of_latest(const Datastore& examples, int count) {
  using std::chrono::microseconds;
  const Header header{.version = kVersion,
                      .written_at =
                          std::chrono::system_clock::now().time_since_epoch() / microseconds(1)};
  Bytes bytes(sizeof header + sizeof(Example) * count);
  std::memcpy(bytes.data(), &header, sizeof header);
  for (int age = 0; age < count; ++age) {
    std::memcpy(&bytes[bytes.size() - sizeof(Example) * (age + 1)], &examples.of_age(age),
                sizeof(Example));
  }
  return bytes;
}

} // namespace

StoredExamples::StoredExamples(Datastore& examples, PromptStore& store, const ModelLimits& target)
    : examples_(examples), store_(store) {
  store.refresh();
  std::vector<Loaded> all;
  for (const PromptStore::Id id : store.examples()) {
    all.push_back(load(store, id, target));
  }
  std::ranges::sort(all, {}, &Loaded::written_at);
  for (const Loaded& loaded : all) {
    for (const Example& example : loaded.examples) {
      examples.add(example);
    }
    entries_.push_front({.id = loaded.id, .examples = length_of(loaded.examples)});
  }
  saved_ = examples.added();
}

void StoredExamples::save() {
  const std::int64_t unsaved = examples_.added() - saved_;
  const bool extends = !entries_.empty() && entries_.front().examples < kFullEntry;
  const auto count = static_cast<int>(std::min<std::int64_t>(
      unsaved + (extends ? entries_.front().examples : 0), Datastore::kCapacity));
  if (unsaved < kWorthSaving || !store_.has_room_for(sizeof(Example) * count)) {
    return;
  }
  std::deque<Entry> kept;
  std::vector<PromptStore::Id> replaced;
  for (int total = count; const Entry& entry : entries_) {
    if ((extends && &entry == &entries_.front()) || total >= Datastore::kCapacity ||
        entry.examples == 0) {
      replaced.push_back(entry.id);
    } else {
      kept.push_back(entry);
      total += entry.examples;
    }
  }
  kept.push_front(
      {.id = store_.add_examples(bytes_of_latest(examples_, count), replaced), .examples = count});
  entries_ = std::move(kept);
  saved_ = examples_.added();

  std::vector<PromptStore::Id> ids(entries_.size());
  std::ranges::transform(entries_, ids.begin(), &Entry::id);
  store_.keep(std::move(ids));
}

} // namespace ssd
