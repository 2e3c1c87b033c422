#include "decode/speculation/guess_tree.h"

#include <algorithm>
#include <array>
#include <utility>

namespace ssd {
namespace {

constexpr int kMostChildren = 12;

Node* child_of(Node& node, Token token) {
  const auto found = std::ranges::find(node.children, token, &Node::token);
  return found == node.children.end() ? nullptr : &*found;
}

Node take_child(Node& node, Token token) {
  Node* known = child_of(node, token);
  Node child = known != nullptr ? std::move(*known) : Node();
  child.token = token;
  child.evidence.after_forced = node.evidence.next_after_forced();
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
  std::vector<RankedNode> nodes;
  std::vector<RankedNode> frontier{{.node = &root_, .path = {}}};
  while (!frontier.empty() && length_of(nodes) <= count) {
    std::ranges::pop_heap(frontier, {}, &RankedNode::reach);
    const RankedNode& parent = nodes.emplace_back(std::move(frontier.back()));
    frontier.pop_back();
    if (!parent.node->expanded) {
      expand(*parent.node, parent.path);
    }

    std::array<int, 2> ranks{};
    for (Node& node : parent.node->children) {
      RankedNode child{.node = &node,
                       .path = joined(parent.path, {&node.token, 1}),
                       .reach = parent.reach * node.probability,
                       .parent = length_of(nodes) - 1,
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
  return nodes;
}

void GuessTree::add(Tokens path, std::optional<Guess> guess, bool drafted_ahead) {
  Path deeper(path.begin(), path.end());
  while (guess && guess->next) {
    const std::shared_ptr<Guess> next = std::move(guess->next);
    const Token pick = guess->token();
    add_one(deeper, std::exchange(guess, std::move(*next)), drafted_ahead);
    deeper.push_back(pick);
  }
  add_one(deeper, std::move(guess), drafted_ahead);
}

void GuessTree::add_one(Tokens path, std::optional<Guess> guess, bool drafted_ahead) {
  // A second guess is ignored. Choosing between two draws would bias rejection sampling.
  if (Node* node = find(path); node != nullptr && !node->drafted) {
    node->evidence.stepped = std::move(guess);
    node->drafted = true;
    node->drafted_ahead = drafted_ahead;
    expand(*node, path);
  }
}

void GuessTree::advance(Tokens outcome) {
  for (const Token token : outcome) {
    calibration_.observe(root_.evidence, token);
    root_ = take_child(root_, token);
    text_.push_back(token);
  }
  root_.expanded = false; // The instant drafts have seen more of the target since.
}

void GuessTree::ask_instant_drafts(Evidence& evidence, Tokens path) {
  evidence.noise = noise_;
  evidence.noise.position = text_.size() + path.size();
  evidence.instant.clear();
  for (InstantDrafter* drafter : instant_drafters_) {
    if (std::optional<Guess> guess = drafter->guess(text_, path)) {
      for (InstantDrafter* other : instant_drafters_) {
        other->rule_out(text_, path, *guess);
      }
      if (!guess->ranked.empty()) {
        evidence.instant.push_back(std::move(*guess));
      }
    }
  }
}

void GuessTree::expand(Node& node, Tokens path) {
  if (!std::exchange(node.expanded, true)) {
    ask_instant_drafts(node.evidence, path);
  }
  // An unlikely child stays if it has been expanded, because it may be under verification.
  Distribution tokens = calibration_.predict(node.evidence);
  tokens.erase(std::remove_if(tokens.begin() + std::min(length_of(tokens), kMostChildren),
                              tokens.end(),
                              [&](const TokenProbability& each) {
                                const Node* child = child_of(node, each.token);
                                return child == nullptr || !child->expanded;
                              }),
               tokens.end());
  std::vector<Node> children;
  children.reserve(tokens.size()); // so that no allocation fails with the old children half moved
  for (const auto& [token, probability] : tokens) {
    children.push_back(take_child(node, token));
    children.back().probability = probability;
  }
  node.children = std::move(children);
}

} // namespace ssd
