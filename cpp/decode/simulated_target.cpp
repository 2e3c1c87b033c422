#include "decode/simulated_target.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <stdexcept>
#include <thread>

namespace ssd {

void SimulatedTarget::load(std::vector<Token> text) {
  if (!limits_.knows(text)) {
    throw std::invalid_argument("the recording holds a token that the model does not have");
  }
  text_ = std::move(text);
}

void SimulatedTarget::set_costs(std::vector<double> pass_seconds, double row_seconds) {
  pass_seconds_ = std::move(pass_seconds);
  row_seconds_ = row_seconds;
}

double SimulatedTarget::seconds_for(std::span<const Input> batch) const {
  const auto rows = static_cast<double>(std::ranges::count(batch, true, &Input::wants_logits));
  return (pass_seconds_.empty() ? 0 : pass_seconds_.at(batch.size() - 1)) +
         std::max(0.0, rows - 1) * row_seconds_;
}

bool SimulatedTarget::evaluate(std::span<const Input> batch, const Interrupt& interrupt) {
  batch_.assign(batch.begin(), batch.end());
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds_for(batch)));
  return !interrupt();
}

Logits SimulatedTarget::logits(int index) const {
  const int next = batch_.at(index).position + 1;
  const auto went_astray = [&](const Input& input) {
    return input.position < std::min(next, length_of(text_)) &&
           (input.sequences & batch_[index].sequences).any() &&
           input.token != text_[input.position];
  };
  row_.highest.clear();
  if (std::ranges::none_of(batch_, went_astray)) {
    if (next >= length_of(text_)) {
      throw std::runtime_error("the reply has outrun its recording");
    }
    row_.highest.push_back({.token = text_[next], .score = 0});
  }
  row_.floor = -std::numeric_limits<float>::infinity();
  row_.whole = [this] { return row_.spread_into(whole_, limits_.vocabulary); };
  return {row_, limits_.vocabulary};
}

} // namespace ssd
