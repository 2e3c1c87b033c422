// A stand-in for a target on a faster device: it repeats a recorded text, and sleeps through each
// pass, which leaves the cores to the draft.
#pragma once

#include <vector>

#include "decode/model.h"

namespace ssd {

class SimulatedTarget final : public Model {
public:
  explicit SimulatedTarget(const ModelLimits& limits) : limits_(limits) {}

  // `text` is a prompt and its whole reply. Throws std::invalid_argument for an unknown token.
  void load(std::vector<Token> text);
  // `pass_seconds` is for each size from one token, with one row of logits. At first all is free.
  void set_costs(std::vector<double> pass_seconds, double row_seconds);
  [[nodiscard]] double seconds_for(std::span<const Input> batch) const;

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads /*threads*/) override {}
  void set_window(int /*tokens*/) override {}
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  // Only the recorded token is possible. After a wrong guess none is, so drafts learn nothing
  // there. The row lasts until the next call.
  [[nodiscard]] Logits logits(int index) const override;
  int truncate(int /*sequence*/, int length) override { return length; }
  void fork(int /*from*/, int /*to*/, int /*begin*/, int /*end*/) override {}

private:
  ModelLimits limits_;
  std::vector<Token> text_;
  std::vector<double> pass_seconds_;
  double row_seconds_ = 0;
  std::vector<Input> batch_;
  mutable ReducedRow row_;
  mutable std::vector<float> whole_;
};

} // namespace ssd
