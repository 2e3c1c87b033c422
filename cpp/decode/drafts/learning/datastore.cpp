#include "decode/drafts/learning/datastore.h"

#include <limits>
#include <utility>

namespace ssd {
namespace {

constexpr std::size_t kHashes = std::numeric_limits<Context::value_type>::max() + 1;

} // namespace

void Datastore::add(const Example& example) {
  latest_.resize(kIndexedLevels.size() * kHashes);
  if (added_ < kCapacity) {
    rows_.emplace_back();
  }
  distances_ += added_ > 0 ? squared_distance(example.sketch, of_age(0).sketch) : 0;
  Row& row = rows_[added_++ % kCapacity];
  row.example = example;
  for (std::size_t index = 0; index < kIndexedLevels.size(); ++index) {
    const std::int64_t earlier =
        std::exchange(latest_[index * kHashes + example.context[kIndexedLevels[index]]], added_);
    row.gaps[index] =
        earlier > 0 && added_ - earlier < kCapacity ? static_cast<int>(added_ - earlier) : 0;
  }
}

std::vector<Datastore::Neighbour> Datastore::neighbours(const Context& context, int most) const {
  std::vector<Neighbour> found;
  found.reserve(most);
  int already_found = std::numeric_limits<int>::max(); // An earlier chain had suffixes this long.
  for (std::size_t index = 0; added_ > 0 && index < kIndexedLevels.size(); ++index) {
    const int level = kIndexedLevels[index];
    const std::int64_t kept = std::min<std::int64_t>(added_, kCapacity);
    std::int64_t age = added_ - latest_[index * kHashes + context[level]];
    for (int visits = 0; age < kept && visits < most && length_of(found) < most; ++visits) {
      const Row& row = rows_[(added_ - 1 - age) % kCapacity];
      const int suffix = shared_suffix(row.example.context, context);
      if (suffix >= kSuffixLengths[level] && suffix < already_found) {
        found.push_back({.example = &row.example, .suffix = suffix, .age = static_cast<int>(age)});
      }
      age += row.gaps[index] > 0 ? row.gaps[index] : kCapacity;
    }
    already_found = kSuffixLengths[level];
  }
  return found;
}

} // namespace ssd
