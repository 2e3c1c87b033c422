// Verification: the target judges the proposals of a batch of replies in one pass.
#pragma once

#include <vector>

#include "decode/reply.h"
#include "decode/speculation/speculator.h"

namespace ssd {

// The accepted tokens, then the target's own. Empty if the reply was cancelled or has failed.
struct Outcome {
  Path path;
  std::vector<OutputToken> tokens;
};

class Verifier {
public:
  Verifier(const ModelLimits& target, const Vocabulary& vocabulary, Speculator& speculator)
      : is_recurrent_(target.recurrent), vocabulary_(vocabulary), speculator_(speculator) {}

  // Throws if the pass fails. What goes wrong in one reply's sampling becomes that reply's error.
  std::vector<Outcome> verify(Replies replies, std::span<const Proposal> proposals);

private:
  Outcome follow(Reply& reply, const Proposal& proposal);
  void show_rejected(Reply& reply, const Proposal& proposal, Tokens accepted);

  bool is_recurrent_;
  const Vocabulary& vocabulary_;
  Speculator& speculator_;
};

} // namespace ssd
