#include "llama/hybrid/states.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

namespace ssd::llama {
namespace {

using kernels::Step;
using kernels::Walk;

} // namespace

States::Pool::Buffer States::Pool::take() {
  if (free_.empty()) {
    free_.reserve(all_.size() + 1); // Giving a buffer back then never allocates.
    all_.push_back(allocate_pages(sizeof(float) * std::max<std::size_t>(1, floats_)));
    free_.push_back(reinterpret_cast<float*>(all_.back().get()));
  }
  Buffer buffer(free_.back(), GiveBack{this});
  free_.pop_back();
  return buffer;
}

States::States(const Cells& cells, kernels::RecurrentFloats floats, int replies, int checkpoints)
    : cells_(cells), capacity_(replies + checkpoints), state_pool_(floats.state),
      record_pool_(floats.record), slots_(replies) {}

void States::forget(int cell) {
  states_.erase(cell);
  records_.erase(cell);
}

std::span<const float> States::values_at(int cell) const {
  const auto state = states_.find(cell);
  return state != states_.end() ? std::span(state->second.values.get(), state_pool_.floats())
                                : std::span<float>();
}

bool States::adopt(int cell, int slot, std::span<const std::byte> values) {
  if (values.size() != sizeof(float) * state_pool_.floats()) {
    return false;
  }
  State state{.values = state_pool_.take(), .slot = slot, .is_checkpoint = true};
  std::memcpy(state.values.get(), values.data(), values.size());
  states_.insert_or_assign(cell, std::move(state));
  slots_[slot].latest = cell;
  thin_out();
  return true;
}

// Returns the nearest cell that has a state, if only recorded cells lie between. Before the first
// token of a text there is kNoCell, whose state is zero.
std::optional<int> States::anchor_of(int cell) const {
  for (; cell != kNoCell && !states_.contains(cell); cell = cells_[cell].parent) {
    if (!records_.contains(cell)) {
      return std::nullopt;
    }
  }
  return cell;
}

std::vector<Walk> States::begin_pass(std::span<const Input> inputs, std::span<const int> cells) {
  gather(inputs, cells);
  std::vector<Walk> walks;
  for (Tree& tree : trees_) {
    speculate(tree, walks.emplace_back(commit(tree)));
  }
  return walks;
}

void States::gather(std::span<const Input> inputs, std::span<const int> cells) {
  std::vector<int> anchors;
  for (int index = 0; index < length_of(inputs); ++index) {
    const Input& input = inputs[index];
    const int parent = cells_[cells[index]].parent;
    const auto earlier = input_of_.find(parent);
    const std::optional<int> found =
        earlier == input_of_.end() ? anchor_of(parent) : anchors[earlier->second];
    if (!found) {
      throw std::logic_error("a token follows one whose state is lost");
    }
    const int anchor = *found;
    anchors.push_back(anchor);
    input_of_[cells[index]] = index;

    auto tree = std::ranges::find_if(
        trees_, [&](const Tree& each) { return each.anchor == anchor && each.slot == input.slot; });
    if (tree == trees_.end()) {
      tree = trees_.insert(tree, {.anchor = anchor,
                                  .slot = input.slot,
                                  .settled = input.settled,
                                  .children = {{anchor, {}}},
                                  .committed_to = anchor,
                                  .destination = nullptr});
    }
    tree->prefills = tree->prefills || input.position < input.settled - kPrefillLag;
    tree->children.try_emplace(cells[index]);
    bool is_joined = false;
    for (int cell = cells[index]; !is_joined; cell = cells_[cell].parent) {
      is_joined = tree->children.contains(cells_[cell].parent);
      tree->children[cells_[cell].parent].push_back(cell);
    }
  }
}

// The text's last token is never committed, because it may be evaluated again for its logits.
// Decoding commits only recorded tokens, so that an interrupted pass can still finish doing so.
Walk States::commit(Tree& tree) {
  const int limit = tree.settled - (tree.prefills ? kPrefillLag : 1);
  float* source = (tree.anchor == kNoCell ? zero_state_ : states_.at(tree.anchor).values).get();
  Walk walk{.source = source,
            .destination = nullptr,
            .committed = 0,
            .slots = kernels::kFirstScratchSlot,
            .steps = {}};
  while (tree.children[tree.committed_to].size() == 1) {
    const int cell = tree.children[tree.committed_to].front();
    const bool is_new = input_of_.contains(cell);
    if (cells_[cell].position >= limit || (is_new && !tree.prefills)) {
      break;
    }
    walk.steps.push_back(
        {.input = is_new ? input_of_[cell] : Step::kReplayed,
         .record = is_new ? nullptr : records_.at(cell).get(),
         .from = walk.committed++ == 0 ? kernels::kSourceSlot : kernels::kDestinationSlot,
         .to = kernels::kDestinationSlot});
    tree.committed_to = cell;
  }
  if (walk.committed > 0) {
    tree.overwrites = may_overwrite(tree);
    tree.destination = tree.overwrites ? nullptr : state_pool_.take();
    walk.destination = tree.destination ? tree.destination.get() : source;
  }
  return walk;
}

bool States::may_overwrite(const Tree& tree) const {
  const auto state = states_.find(tree.anchor);
  return !tree.prefills && state != states_.end() && !state->second.is_checkpoint &&
         state->second.slot == tree.slot &&
         std::ranges::count(trees_, tree.anchor, &Tree::anchor) == 1;
}

// Goes depth first. The last child of a cell may take over its scratch slot, so a chain needs one.
void States::speculate(Tree& tree, Walk& walk) {
  struct Visit {
    int cell;
    int from;
    int to;
  };
  std::vector<Visit> stack;
  const auto visit_children = [&](int cell, int slot) {
    for (bool is_last = true; const int child : tree.children[cell]) {
      const bool takes_over = std::exchange(is_last, false) && slot >= kernels::kFirstScratchSlot;
      const int to = takes_over ? slot : std::max(slot + 1, kernels::kFirstScratchSlot);
      stack.push_back({.cell = child, .from = slot, .to = to});
    }
  };
  visit_children(tree.committed_to,
                 walk.committed > 0 ? kernels::kDestinationSlot : kernels::kSourceSlot);
  while (!stack.empty()) {
    const auto [cell, from, to] = stack.back();
    stack.pop_back();
    const bool is_new = input_of_.contains(cell);
    if (is_new) {
      records_.insert_or_assign(cell, record_pool_.take());
    }
    walk.steps.push_back({.input = is_new ? input_of_[cell] : Step::kReplayed,
                          .record = records_.at(cell).get(),
                          .from = from,
                          .to = tree.children[cell].empty() ? kernels::kNoSlot : to});
    walk.slots = std::max(walk.slots, to + 1);
    visit_children(cell, to);
  }
}

void States::end_pass(Ending ending) {
  std::vector<Tree> trees = std::exchange(trees_, {});
  for (const auto& [cell, index] : std::exchange(input_of_, {})) {
    if (ending != Ending::Finished) {
      records_.erase(cell);
    }
  }
  // Overwritten states are detached first, so that none is left at its old cell if the rest throws.
  for (Tree& tree : trees) {
    if (tree.overwrites) {
      tree.destination = std::move(states_.extract(tree.anchor).mapped().values);
    } else if (ending != Ending::Finished) {
      tree.destination = nullptr;
    }
  }
  for (Tree& tree : trees) {
    const bool has_advanced = tree.destination && ending != Ending::Failed;
    Slot& slot = slots_[tree.slot];
    slot.latest = has_advanced ? tree.committed_to : tree.anchor;
    if (!std::exchange(slot.prefills, tree.prefills) && tree.prefills) {
      slot.prefill_began = tree.anchor;
    }
    if (has_advanced) {
      keep_commit(tree);
    }
  }
  thin_out();
}

void States::keep_commit(Tree& tree) {
  if (const auto source = states_.find(tree.anchor); tree.prefills && source != states_.end()) {
    source->second.is_checkpoint = true;
    // The slot has gone far beyond the records that it kept for the end of its text.
    for (int cell = tree.committed_to; source->second.slot == tree.slot && cell != tree.anchor;
         cell = cells_[cell].parent) {
      records_.erase(cell);
    }
  }
  states_.insert_or_assign(tree.committed_to, State{.values = std::move(tree.destination),
                                                    .slot = tree.slot,
                                                    .is_checkpoint = tree.prefills});
}

// Returns the gap that losing this state would leave, divided by its distance from the end of the
// text. So states thin out with age, and an edit repeats about as many tokens as it discards.
double States::worth_of(int cell) const {
  const auto holds = [&](std::span<const int> sequence, int wanted) {
    const int position = cells_[wanted].position;
    return position < length_of(sequence) && sequence[position] == wanted;
  };
  std::span<const int> text;
  for (const std::span<const int> sequence : cells_.sequences()) {
    text = sequence.size() > text.size() && holds(sequence, cell) ? sequence : text;
  }
  const int own = cells_[cell].position;
  int before = -1;
  int after = length_of(text);
  for (const auto& [other, state] : states_) {
    if (const int position = cells_[other].position; holds(text, other)) {
      before = position < own ? std::max(before, position) : before;
      after = position > own ? std::min(after, position) : after;
    }
  }
  return static_cast<double>(after - before) / (length_of(text) - own);
}

void States::thin_out() {
  const auto worth = [&](const auto& state) {
    if (std::ranges::count(slots_, state.first, &Slot::latest) > 0) {
      return std::numeric_limits<double>::infinity();
    }
    const bool began_a_turn = std::ranges::count(slots_, state.first, &Slot::prefill_began) > 0;
    return began_a_turn ? std::numeric_limits<double>::max() : worth_of(state.first);
  };
  while (states_.size() > capacity_) {
    states_.erase(std::ranges::min_element(states_, {}, worth));
  }
  std::erase_if(records_, [&](const auto& record) {
    return states_.contains(record.first) || !can_resume(record.first);
  });
}

} // namespace ssd::llama
