#include "decode/simulated_target.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <thread>

namespace ssd {

void SimulatedTarget::load(std::vector<Token> text, double pass_seconds) {
  if (!limits_.knows(text)) {
    throw std::invalid_argument("the recording holds a token that the model does not have");
  }
  text_ = std::move(text);
  pass_time_ = std::chrono::duration<double>(pass_seconds);
}

bool SimulatedTarget::evaluate(std::span<const Input> batch, const Interrupt& interrupt) {
  batch_.assign(batch.begin(), batch.end());
  std::this_thread::sleep_for(pass_time_);
  return !interrupt();
}

std::span<const float> SimulatedTarget::logits(int index) const {
  const int next = batch_.at(index).position + 1;
  std::ranges::fill(logits_, -std::numeric_limits<float>::infinity());
  const auto went_astray = [&](const Input& input) {
    return input.position < std::min(next, length_of(text_)) &&
           (input.sequences & batch_[index].sequences).any() &&
           input.token != text_[input.position];
  };
  if (std::ranges::any_of(batch_, went_astray)) {
    return logits_;
  }
  if (next >= length_of(text_)) {
    throw std::runtime_error("the reply has outrun its recording");
  }
  logits_[text_[next]] = 0;
  return logits_;
}

} // namespace ssd
