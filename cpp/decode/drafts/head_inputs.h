// The text that a head reads for one reply, and the hidden state that goes with each token.
#pragma once

#include <utility>
#include <vector>

#include "decode/drafts/target_states.h"

namespace ssd {

class HeadInputs {
public:
  explicit HeadInputs(const ModelLimits& head) : limits_(head) {}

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

  // Gives an input its state, and its real token.
  void complete(Input& input) const;

private:
  ModelLimits limits_;
  TargetStates states_;
  std::vector<Token> text_;
  std::vector<int> positions_; // of those tokens in the target's text
  std::vector<std::pair<Token, SharedState>> predicted_;
};

} // namespace ssd
