// Every guess about what follows the text, as one tree whose root is the text's last token. A
// proposal is a subtree at the root. The nodes below the proposal are the speculation cache.
#pragma once

#include <functional>
#include <vector>

#include "decode/drafts/draft.h"
#include "decode/tuning/calibration.h"

namespace ssd {

struct Node {
  Token token = 0;
  double probability = 1;     // that the target picks it after its parent
  Evidence evidence;          // about the next token
  bool drafted = false;       // the stepped draft has been asked for that, even if it had no guess
  bool drafted_ahead = false; // and it was asked during a verification
  bool expanded = false;      // the instant drafts have been asked
  std::vector<Node> children; // the likeliest first
  bool sent = false;          // it is in a proposal that is being verified, in `ssd`
  int fan_out = 0;            // if so, how many of its other children to prepare as outcomes
};

// A node with its position in the tree. It is valid until the tree changes.
struct RankedNode {
  Node* node;
  Path path;
  double reach = 1; // the probability that the text gets here
  int parent = -1;  // an index into the same list
  int rank = 0;     // among its siblings; those that were sent and the others are counted apart
  // Its depth and reach if the verification ends in the outcome that leads to it.
  int depth_after_outcome = 0;
  double reach_after_outcome = 1;
};

class GuessTree {
public:
  GuessTree(Tokens text, Calibration& calibration, std::vector<InstantDrafter*> instant_drafters,
            const SharedNoise& noise)
      : text_(text.begin(), text.end()), calibration_(calibration),
        instant_drafters_(std::move(instant_drafters)), noise_(noise) {}

  [[nodiscard]] Tokens text() const { return text_; }
  [[nodiscard]] const Node& root() const { return root_; }
  // Null if the tree has no such path.
  Node* find(Tokens path);

  // The root, then up to `count` nodes by falling reach. A node that `admits` refuses is left out,
  // with all below it.
  using Admission = std::function<bool(const RankedNode& parent, const RankedNode& child)>;
  std::vector<RankedNode> likeliest(int count, const Admission& admits);

  // Records the stepped draft's answer for a node.
  void add(Tokens path, std::optional<Guess> guess, bool drafted_ahead);
  // Moves the root along the target's tokens, and tells the calibration how the guesses fared.
  void advance(Tokens outcome);

private:
  void add_one(Tokens path, std::optional<Guess> guess, bool drafted_ahead);
  void ask_instant_drafts(Evidence& evidence, Tokens path);
  void expand(Node& node, Tokens path);

  std::vector<Token> text_;
  Calibration& calibration_;
  std::vector<InstantDrafter*> instant_drafters_;
  SharedNoise noise_;
  Node root_;
};

} // namespace ssd
