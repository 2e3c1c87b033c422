// A head, as KvTree sees it: this pairs each token of a batch with its hidden state.
#pragma once

#include <utility>
#include <vector>

#include "decode/drafts/target_states.h"

namespace ssd {

class HeadInputs final : public Model {
public:
  explicit HeadInputs(Model& head) : head_(head), limits_(head.limits()) {}

  [[nodiscard]] TargetStates& states() { return states_; }
  // Those of the target's tokens whose states were at hand.
  [[nodiscard]] Tokens text() const { return text_; }
  // The position in the target's text that follows the last of them.
  [[nodiscard]] int end() const { return positions_.empty() ? 0 : positions_.back() + 1; }
  // How many of the last, up to `most`, are also neighbours in the target's text.
  [[nodiscard]] int unbroken(int most) const;

  // Adds the new tokens of the target's `text`, from `start` on.
  void follow(Tokens text, int start);
  // Keeps what came from the first `length` of the target's tokens.
  void cut(int length);
  // Returns an id beyond the vocabulary, which stands for the pair until follow() is called. So the
  // cache never takes the cell of a predicted state for that of a true one.
  Token with_predicted_state(Token token, SharedState state);

  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads threads) override { head_.set_threads(threads); }
  void set_window(int tokens) override { head_.set_window(tokens); }
  [[nodiscard]] std::span<const float> logits(int index) const override {
    return head_.logits(index);
  }
  [[nodiscard]] SharedState state(int index) const override { return head_.state(index); }
  int truncate(int sequence, int length) override { return head_.truncate(sequence, length); }
  void share(int from, int to, int begin, int end) override { head_.share(from, to, begin, end); }

private:
  Model& head_;
  ModelLimits limits_;
  TargetStates states_;
  std::vector<Token> text_;
  std::vector<int> positions_; // of those tokens in the target's text
  std::vector<std::pair<Token, SharedState>> predicted_;
};

} // namespace ssd
