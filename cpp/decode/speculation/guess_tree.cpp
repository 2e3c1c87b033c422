#include "decode/speculation/guess_tree.h"

#include <algorithm>
#include <array>
#include <utility>

namespace ssd {
namespace {

Node* child_of(Node& node, Token token) {
  const auto found = std::ranges::find(node.children, token, &Node::token);
  return found == node.children.end() ? nullptr : &*found;
}

Node take_child(Node& node, Token token) {
  Node* known = child_of(node, token);
  Node child = known != nullptr ? std::move(*known) : Node();
  child.token = token;
  return child;
}

} // namespace

Node* GuessTree::find(Tokens path) {
  Node* node = &root_;
  for (const Token token : path) {
    node = node != nullptr ? child_of(*node, token) : nullptr;
  }
  return node;
}

std::vector<RankedNode> GuessTree::likeliest(int count, const Admission& admits) {
  std::vector<RankedNode> places;
  std::vector<RankedNode> frontier{{.node = &root_, .path = {}}};
  while (!frontier.empty() && length_of(places) <= count) {
    std::ranges::pop_heap(frontier, {}, &RankedNode::reach);
    const RankedNode& parent = places.emplace_back(std::move(frontier.back()));
    frontier.pop_back();
    if (!parent.node->looked_up) {
      expand(*parent.node, parent.path);
    }

    std::array<int, 2> ranks{};
    for (Node& node : parent.node->children) {
      RankedNode child{.node = &node,
                       .path = joined(parent.path, {&node.token, 1}),
                       .reach = parent.reach * node.probability,
                       .parent = length_of(places) - 1,
                       .rank = ranks.at(node.sent ? 1 : 0)++};
      if (!parent.node->sent) {
        child.depth_after_outcome = parent.depth_after_outcome + 1;
        child.reach_after_outcome = parent.reach_after_outcome * node.probability;
      }
      if (admits(parent, child)) {
        frontier.push_back(std::move(child));
        std::ranges::push_heap(frontier, {}, &RankedNode::reach);
      }
    }
  }
  return places;
}

void GuessTree::add(Tokens path, Guess guess, bool prepared) {
  // A guess once made must stand, or `Rejection` could come to pick among draws.
  if (Node* node = find(path); node != nullptr && !node->drafted()) {
    node->evidence.guess = std::move(guess);
    node->prepared = prepared;
    expand(*node, path);
  }
}

void GuessTree::advance(Tokens outcome) {
  for (const Token token : outcome) {
    calibration_.observe(root_.evidence, token);
    root_ = take_child(root_, token);
    text_.push_back(token);
  }
}

void GuessTree::expand(Node& node, Tokens path) {
  if (!std::exchange(node.looked_up, true) && uses_lookup_) {
    node.evidence.match = lookup_.find(text_, path);
  }
  const std::vector<TokenProbability> options = calibration_.options(node.evidence);
  std::vector<Node> children;
  children.reserve(options.size()); // so that nothing can fail with the old ones half moved
  for (const auto& [token, probability] : options) {
    children.push_back(take_child(node, token));
    children.back().probability = probability;
  }
  node.children = std::move(children);
}

} // namespace ssd
