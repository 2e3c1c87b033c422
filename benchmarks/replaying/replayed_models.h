// Models that repeat what real ones said, in the time that we choose.
#pragma once

#include <array>
#include <filesystem>
#include <fstream>
#include <unordered_map>

#include "decode/cache/kv_tree.h"
#include "decode/scripted_clock.h"

namespace ssd::benchmarks {

struct Cost {
  double pass_ms;
  double token_ms; // for each after the first

  [[nodiscard]] double seconds(int tokens) const {
    return (pass_ms + token_ms * (tokens - 1)) / 1000;
  }
};

// A real draft's best logits after each text. Those that its file lacks are computed and added, so
// only the first replay of a setting is slow.
class RecordedLogits {
public:
  struct Logit {
    Token token;
    float value;
  };
  using Best = std::array<Logit, 40>;

  RecordedLogits(Model& draft, const std::filesystem::path& file);

  [[nodiscard]] ModelLimits limits() const { return limits_; }
  std::vector<const Best*> after(std::span<const Path> texts);

private:
  ModelLimits limits_;
  KvCache cache_;
  KvTree kv_{cache_};
  std::unordered_map<std::uint64_t, Best> known_;
  std::ofstream file_;
};

// With `draft` it is that draft, and without it a target that says `text`.
class ReplayedModel final : public Model {
public:
  ReplayedModel(ModelLimits limits, Tokens text, RecordedLogits* draft, Cost cost,
                test::ScriptedClock& clock);

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads /*threads*/) override {}
  void set_window(int /*tokens*/) override {}
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] std::span<const float> logits(int index) const override;
  int truncate(int sequence, int length) override;
  void fork(int from, int to, int begin, int end) override;

private:
  ModelLimits limits_;
  Tokens text_;
  RecordedLogits* draft_;
  Cost cost_;
  test::ScriptedClock& clock_;
  std::array<Path, kMaxSequences> sequences_;
  std::vector<Path> outputs_;  // the texts after which the last pass gave logits
  std::vector<int> output_of_; // by input
  std::vector<const RecordedLogits::Best*> best_;
  mutable std::vector<float> logits_;
};

} // namespace ssd::benchmarks
