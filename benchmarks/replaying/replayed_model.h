// A model that repeats what a real one said, in the time that we choose.
#pragma once

#include <string>

#include "decode/scripted_clock.h"
#include "recorded_logits.h"

namespace ssd::benchmarks {

class Cost {
public:
  // `milliseconds` lists passes of one token, two and so on, with commas between. Each further
  // token adds what the last did.
  explicit Cost(const std::string& milliseconds);

  [[nodiscard]] double seconds(int tokens) const;

private:
  std::vector<double> seconds_;
};

class ReplayedModel final : public Model {
public:
  // A pass with a shortlist has the second cost. If there is none, shortlists are ignored.
  ReplayedModel(RecordedLogits& recorded, Cost cost, std::optional<Cost> shortlisted,
                test::ScriptedClock& clock);

  [[nodiscard]] ModelLimits limits() const override { return recorded_.limits(); }
  void set_threads(PassThreads /*threads*/) override {}
  void set_window(int /*tokens*/) override {}
  void set_shortlist(Tokens tokens) override;
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] Logits logits(int index) const override;
  int truncate(int sequence, int length) override;
  void fork(int from, int to, int begin, int end) override;

private:
  RecordedLogits& recorded_;
  Cost cost_;
  std::optional<Cost> shortlisted_;
  test::ScriptedClock& clock_;
  std::vector<bool> is_listed_; // It is empty if there is no shortlist.
  std::array<Path, kMaxSequences> sequences_;
  std::vector<Path> outputs_;  // The last pass gave logits after these texts.
  std::vector<int> output_of_; // This is by input.
  mutable std::vector<float> logits_;
};

} // namespace ssd::benchmarks
