// The target's latest hidden states, until a head has read them.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "decode/model.h"

namespace ssd {

// Safe for any thread.
class TargetStates {
public:
  // A state may take 50 kB, and a head guesses well from a short context.
  static constexpr int kCapacity = 512;

  // `state` is that of the last token of `history`, which continues the text.
  void add(Tokens history, SharedState state);
  // Records that the text has grown to this.
  void extend(Tokens text);
  // Forgets all that does not begin `text`, and returns the length of what is left.
  int keep(Tokens text);
  // Null if it was never added, or has made room for later ones.
  [[nodiscard]] SharedState at(int position) const;

private:
  mutable std::mutex mutex_;
  std::vector<Token> text_;
  std::map<int, SharedState> states_;
};

} // namespace ssd
