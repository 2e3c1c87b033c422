#include "decode/sequences.h"

#include <algorithm>
#include <array>

namespace ssd {
namespace {

int length_of(Tokens tokens) { return static_cast<int>(tokens.size()); }

} // namespace

int common_prefix(Tokens a, Tokens b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

Sequences::Sequences(Model& model, int branches) : model_(model), sequences_(1 + branches) {}

void Sequences::adopt(Tokens text) {
  const int in_trunk = common_prefix(held(kTrunk), text);
  int winner = kTrunk;
  int longest = in_trunk;
  for (int branch = 1; branch < std::ssize(sequences_); ++branch) {
    if (const int shared = sequences_[branch].shared; shared <= in_trunk) {
      const int length = shared + common_prefix(held(branch).subspan(shared), text.subspan(shared));
      if (length > longest) {
        winner = branch;
        longest = length;
      }
    }
  }

  truncate(kTrunk, winner == kTrunk ? longest : sequences_[winner].shared);
  for (Sequence& sequence : sequences_) {
    sequence.shared = std::min(sequence.shared, length_of(held(kTrunk)));
  }
  if (winner != kTrunk) {
    append_shared(winner, kTrunk, longest);
    sequences_[winner].shared = longest;
  }
  // Branches keep the prefix, because sharing a cell costs as much as letting it go.
  for (int branch = 1; branch < std::ssize(sequences_); ++branch) {
    truncate(branch, sequences_[branch].shared);
  }
}

void Sequences::fork(int branch, Tokens text) {
  const int length = common_prefix(held(kTrunk), text);
  truncate(branch, std::min(length, sequences_[branch].shared));
  append_shared(kTrunk, branch, length);
  sequences_[branch].shared = length;
}

bool Sequences::extend(std::span<const Extension> extensions, const Interrupt& interrupt) {
  const int room = model_.limits().batch;
  // What gives no logits goes first, so that the last pass holds all the outputs.
  int inputs = 0;
  for (const Extension& extension : extensions) {
    inputs += length_of(extension.text) - length_of(held(extension.sequence));
  }
  for (const auto& [sequence, text, outputs] : extensions) {
    while (inputs > room && length_of(held(sequence)) < length_of(text) - outputs) {
      const int begin = length_of(held(sequence));
      const int end = std::min(begin + room, length_of(text) - outputs);
      batch_.clear();
      for (int position = begin; position < end; ++position) {
        batch_.push_back({text[position], position, sequence, false});
      }
      if (!run_batch(interrupt)) {
        return false;
      }
      inputs -= end - begin;
    }
  }

  batch_.clear();
  outputs_.clear();
  for (const auto& [sequence, text, outputs] : extensions) {
    for (int position = length_of(held(sequence)); position < length_of(text); ++position) {
      const bool wants_logits = position >= length_of(text) - outputs;
      if (wants_logits) {
        outputs_.push_back(static_cast<int>(batch_.size()));
      }
      batch_.push_back({text[position], position, sequence, wants_logits});
    }
  }
  return batch_.empty() || run_batch(interrupt);
}

bool Sequences::read(Tokens text, int outputs, const Interrupt& interrupt) {
  adopt(text.first(text.size() - outputs));
  return extend(std::array{Extension{kTrunk, text, outputs}}, interrupt);
}

void Sequences::truncate(int sequence, int length) {
  auto& [tokens, shared] = sequences_[sequence];
  if (length < std::ssize(tokens)) {
    tokens.resize(model_.truncate(sequence, length));
    shared = std::min(shared, length_of(tokens));
  }
}

void Sequences::append_shared(int from, int to, int length) {
  std::vector<Token>& tokens = sequences_[to].tokens;
  if (const int begin = length_of(tokens); begin < length) {
    model_.share(from, to, begin, length);
    tokens.insert(tokens.end(), held(from).begin() + begin, held(from).begin() + length);
  }
}

bool Sequences::run_batch(const Interrupt& interrupt) {
  evaluations_ += std::ranges::count_if(
      batch_, [&](const Input& input) { return input.position >= counted_from_; });
  for (const Input& input : batch_) {
    sequences_[input.sequence].tokens.push_back(input.token);
  }
  const auto take_back = [&] {
    for (const Input& input : batch_) {
      truncate(input.sequence, input.position);
    }
  };
  try {
    if (model_.evaluate(batch_, interrupt)) {
      return true;
    }
  } catch (...) {
    take_back();
    throw;
  }
  take_back();
  return false;
}

} // namespace ssd
