// All that is expected to follow the text, as one tree. A proposal is a part of it that starts at
// the root, and what hangs below that part is the speculation cache.
#pragma once

#include <functional>
#include <vector>

#include "decode/tuning/calibration.h"

namespace ssd {

struct Node {
  Token token = 0;
  double probability = 1; // that the target picks it after its parent
  Evidence evidence;      // about the next token
  bool prepared = false;  // that guess was made during a verification
  bool looked_up = false;
  std::vector<Node> children; // the likeliest first
  bool sent = false;
  int fan_out = 0; // of a node that was sent: how many of its other children to prepare

  [[nodiscard]] bool drafted() const { return evidence.guess.has_value(); }
};

// A node, seen from the root. It lasts until the tree changes.
struct RankedNode {
  Node* node;
  Path path;
  double reach = 1; // the probability that the text gets here
  int parent = -1;  // in the list that holds this
  int rank = 0;     // among its siblings that were sent, or those that were not
  // The same path and reach, from the outcome of the verification that leads here.
  int depth_after_outcome = 0;
  double reach_after_outcome = 1;
};

class GuessTree {
public:
  GuessTree(Tokens text, Calibration& calibration, bool uses_lookup)
      : text_(text.begin(), text.end()), calibration_(calibration), uses_lookup_(uses_lookup) {}

  [[nodiscard]] Tokens text() const { return text_; }
  [[nodiscard]] const Node& root() const { return root_; }
  // Null if the tree has no such path.
  Node* find(Tokens path);

  // The root, then up to `count` nodes by falling reach. What `admits` refuses is left out, with
  // all below it.
  using Admission = std::function<bool(const RankedNode& parent, const RankedNode& child)>;
  std::vector<RankedNode> likeliest(int count, const Admission& admits);

  void add(Tokens path, Guess guess, bool prepared);
  // Moves the root along what the target said, and learns from how the guesses there fared.
  void advance(Tokens outcome);

private:
  void expand(Node& node, Tokens path);

  std::vector<Token> text_;
  Calibration& calibration_;
  bool uses_lookup_;
  Lookup lookup_;
  Node root_;
};

} // namespace ssd
