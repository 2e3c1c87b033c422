// One row of a model's logits. A device may keep the row, and send only what is usually needed.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <vector>

#include "decode/tokens.h"

namespace ssd {

struct Candidate {
  Token token;
  double score;
};

inline constexpr auto kRanksBefore = [](const Candidate& a, const Candidate& b) {
  return a.score != b.score ? a.score > b.score : a.token < b.token;
};

// Each logit is a projection of the model's last hidden state, so a few fixed ones sketch that
// state, for any model on any device.
inline constexpr int kSketchSize = 64;

// They are spread over the frequent tokens, whose rows of the output layer are the best trained.
inline Token sketched_token(int index, int vocabulary) {
  constexpr int kFrequent = 30000;
  return (2 * index + 1) * std::min(vocabulary, kFrequent) / (2 * kSketchSize);
}

struct ReducedRow {
  std::vector<Candidate> highest; // They are finite, and the highest comes first.
  float floor = 0;                // No other token has a higher logit than this.
  std::array<float, kSketchSize> sketched{};
  // These two may ask the device, and throw std::runtime_error.
  std::function<std::span<const float>()> whole;
  std::function<double()> log_total; // See log_total_of(). It is unset if the floor is infinite.

  // Returns a whole row in which every other token is at the floor.
  std::span<const float> spread_into(std::vector<float>& row, int vocabulary) const {
    row.assign(vocabulary, floor);
    for (const auto& [token, logit] : highest) {
      row[token] = static_cast<float>(logit);
    }
    return row;
  }
};

// It is a view, which lasts until the model's next pass.
class Logits {
public:
  Logits() = default;
  // NOLINTBEGIN(misc-explicit-constructor): like a span, it is a view of whatever holds a row
  Logits(std::span<const float> whole) : whole_(whole), size_(length_of(whole)) {}
  Logits(const std::vector<float>& whole) : Logits(std::span(whole)) {}
  // NOLINTEND(misc-explicit-constructor)
  Logits(const ReducedRow& row, int size) : reduced_(&row), size_(size) {}

  [[nodiscard]] int size() const { return size_; }
  // The reduced row may still name tokens from `count` on.
  [[nodiscard]] Logits first(int count) const {
    return reduced_ != nullptr ? Logits(*reduced_, count) : Logits(whole_.first(count));
  }
  // Returns null if the whole row is at hand.
  [[nodiscard]] const ReducedRow* reduced() const { return reduced_; }
  // A draft's whole row may last only until the next one is asked for.
  [[nodiscard]] std::span<const float> whole() const {
    return reduced_ != nullptr ? reduced_->whole().first(size_) : whole_;
  }

private:
  std::span<const float> whole_;
  const ReducedRow* reduced_ = nullptr;
  int size_ = 0;
};

} // namespace ssd
