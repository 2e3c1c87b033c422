// A stand-in for a target on a faster device: it repeats a recorded text, and takes a fixed time
// for a pass of any size, during which it leaves the cores to the draft.
#pragma once

#include <chrono>
#include <vector>

#include "decode/model.h"

namespace ssd {

class SimulatedTarget final : public Model {
public:
  explicit SimulatedTarget(const ModelLimits& limits)
      : limits_(limits), logits_(limits.vocabulary) {}

  // `text` is a prompt and its whole reply. Throws std::invalid_argument for an unknown token.
  void load(std::vector<Token> text, double pass_seconds);

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads /*threads*/) override {}
  void set_window(int /*tokens*/) override {}
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  // Only the recorded token is possible. After a wrong guess none is, so drafts learn nothing
  // there.
  [[nodiscard]] std::span<const float> logits(int index) const override;
  int truncate(int /*sequence*/, int length) override { return length; }
  void fork(int /*from*/, int /*to*/, int /*begin*/, int /*end*/) override {}

private:
  ModelLimits limits_;
  std::vector<Token> text_;
  std::chrono::duration<double> pass_time_{};
  std::vector<Input> batch_;
  mutable std::vector<float> logits_;
};

} // namespace ssd
