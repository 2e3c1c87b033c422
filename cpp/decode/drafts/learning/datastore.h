// The target's latest examples, with an index by the ends of their contexts.
#pragma once

#include <vector>

#include "decode/drafts/learning/example.h"

namespace ssd {

class Datastore {
public:
  static constexpr int kCapacity = 1 << 17; // A further example replaces the oldest.

  struct Neighbour {
    const Example* example;
    int suffix; // It shares this many tokens with the context that was looked for.
    int age;    // This many examples were added after it.
  };

  void add(const Example& example);
  // This counts those that have been replaced too.
  [[nodiscard]] std::int64_t added() const { return added_; }
  [[nodiscard]] const Example& of_age(int age) const {
    return rows_[(added_ - 1 - age) % kCapacity].example;
  }

  // Returns up to `most` examples that end in the same token. It takes longer suffixes first, and
  // of similar ones the latest, so its time does not grow with the store.
  [[nodiscard]] std::vector<Neighbour> neighbours(const Context& context, int most) const;
  // This is the usual squared distance between two sketches, and is never zero.
  [[nodiscard]] double usual_distance() const { return distances_ / static_cast<double>(added_); }

private:
  // Each of these levels of a context has hash chains.
  static constexpr std::array kIndexedLevels{5, 3, 1, 0};

  struct Row {
    Example example;
    // Each says how many examples back the last one with the same hash is, or is zero.
    std::array<std::int32_t, kIndexedLevels.size()> gaps;
  };

  std::vector<Row> rows_;
  std::vector<std::int64_t>
      latest_; // By chain, this is the value of added_ after its last example.
  std::int64_t added_ = 0;
  double distances_ = 1;
};

} // namespace ssd
