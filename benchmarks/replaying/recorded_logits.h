// What a real model says after each text. What its file lacks is computed and added, so only the
// first replay of a setting is slow.
#pragma once

#include <array>
#include <filesystem>
#include <fstream>
#include <unordered_map>

#include "decode/cache/kv_tree.h"
#include "decode/drafts/learning/example.h"

namespace ssd::benchmarks {

class RecordedLogits {
public:
  struct Logit {
    Token token;
    float value;
  };
  static constexpr int kBest = 40; // The default sampler looks no further.
  // The best come first, and then those of which a sketch is made.
  using Row = std::array<Logit, kBest + kSketchSize>;

  RecordedLogits(Model& model, const std::filesystem::path& file);

  [[nodiscard]] ModelLimits limits() const { return limits_; }
  // Returns the row after the first text. If that takes a pass, up to `most` of the texts share it.
  const Row& after(std::span<const Path> texts, int most);

private:
  ModelLimits limits_;
  KvCache cache_;
  KvTree kv_{cache_};
  std::unordered_map<std::uint64_t, Row> known_;
  std::ofstream file_;
};

} // namespace ssd::benchmarks
