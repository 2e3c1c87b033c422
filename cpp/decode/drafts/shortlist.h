// Chooses the tokens for which a stepped draft computes logits (after Zhao et al., FR-Spec).
//
// A tokenizer numbers its tokens roughly by frequency, so the first few thousand are always listed.
// The rest of the list follows the subject: it holds the latest others that a prompt had, or that
// the target thought likely.
#pragma once

#include <mutex>
#include <vector>

#include "decode/drafts/draft.h"
#include "decode/tuning/moving_average.h"

namespace ssd {

// The replies of one draft share it. Any thread may call it.
class Shortlist {
public:
  explicit Shortlist(Model& draft);

  void add_prompt(Tokens prompt);
  void observe(const TargetOutput& output);
  // Gives the draft the list, or its whole vocabulary while the list misses too much. A list that
  // has never observed the target is not used.
  void apply();

private:
  [[nodiscard]] bool lacks(Token token) const;
  void add(Token token);

  Model& draft_;
  int vocabulary_;
  std::mutex mutex_;
  std::vector<Token> tokens_;
  std::vector<bool> is_listed_;
  int oldest_ = 0; // This counts from the end of the frequent tokens.
  bool has_observed_ = false;
  MovingAverage miss_rate_{0.03, 30, 0.98};
};

} // namespace ssd
