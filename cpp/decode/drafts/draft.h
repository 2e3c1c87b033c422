// The interface to every source of guesses. kinds.h lists those that exist.
//
// Texts and guesses are in the target's tokens. A draft with another vocabulary converts them
// itself, and gives no guess at a position where it cannot.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "decode/guess.h"

namespace ssd {

// One for each position that was asked about, or none at all if the call was interrupted.
using Guesses = std::vector<std::optional<Guess>>;

// A stepped draft keeps at most this many tokens of a text, so its steps cost the same at any
// depth.
inline constexpr int kLongestDraftText = 2048;
inline constexpr int kAnyLength = std::numeric_limits<int>::max() / 2;

inline Guess unfinished_guess() { return {.ranked = {}, .unfinished = true}; }

// A constraint may leave a branch no token. That ends the branch, which the target may never take.
template <class Sample>
std::optional<Guess> guess_or_end_branch(const DraftKind& kind, Sample sample) {
  try {
    Guess guess = sample();
    guess.kind = &kind;
    return guess;
  } catch (const DeadEnd&) {
    return std::nullopt;
  }
}

// What the target computed at a position of the text.
struct TargetOutput {
  Tokens history;
  Logits logits; // empty within the prompt
  // NOLINTNEXTLINE(readability-redundant-member-init): GCC would warn of the missing field
  std::span<const Candidate> likeliest = {}; // These are the highest few of the logits.
  SharedState state = nullptr;               // only beside a head
  // The history has a proposed token that the target did not pick. Such outputs come after the
  // accepted ones of their round.
  bool is_rejected = false;
};

// A draft's state for one reply, which is of one of the next two kinds. Calls never overlap, and
// the text only grows between them.
class Drafter {
public:
  virtual ~Drafter() = default;

  // `output` lasts only for the call.
  virtual void observe(const TargetOutput& /*output*/) {}
};

// It is asked about every node of the guess tree, and its time is not counted. It is asked again
// about a node that has become the root.
class InstantDrafter : public Drafter {
public:
  // Says what follows `text` and `path`.
  virtual std::optional<Guess> guess(Tokens text, Tokens path) = 0;
  // It may take tokens that the target cannot pick out of another's guess.
  virtual void rule_out(Tokens /*text*/, Tokens /*path*/, Guess& /*guess*/) {}
};

// A drafter whose guesses cost a pass of a model, called a step. The planner decides which steps
// pay, and in `ssd` they run on a thread of their own. Only observe() may overlap a step.
class SteppedDrafter : public Drafter {
public:
  // Comes first, and again after suspend() or Draft::clear_cache().
  virtual void resume(Tokens text) = 0;
  // Lets other replies have its cells.
  virtual void suspend() = 0;
  // Leaves `text` cached for later replies.
  virtual void finish(Tokens text) = 0;
  virtual void set_threads(PassThreads threads) = 0;

  // A step has three parts, so that replies can share its pass. Each adds to it, any one of them
  // runs it, and unless that is interrupted, each takes its guesses, with the same arguments.
  virtual void add_to_step(Tokens text, std::span<const Path> paths,
                           const Interrupt& interrupt) = 0;
  virtual bool run_step(const Interrupt& interrupt) = 0;
  virtual Guesses take_guesses(Tokens text, std::span<const Path> paths) = 0;
  Guesses guess(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) {
    add_to_step(text, paths, interrupt);
    return run_step(interrupt) ? take_guesses(text, paths) : Guesses();
  }

  // Reads the text without guessing.
  virtual void read(Tokens text, const Interrupt& interrupt) = 0;
  // What it would have guessed for the last few tokens of `text`. It reads at most the last
  // `length`, so the cost does not depend on how far behind it is.
  virtual Guesses review(Tokens text, int length, const Interrupt& interrupt) = 0;

  // If so, it can read a prompt only after the target has.
  [[nodiscard]] virtual bool reads_target_states() const { return false; }
  // See ModelLimits::block.
  [[nodiscard]] virtual int block() const { return 0; }
  // The longest text that it can follow, as far as it knows now: zero while other replies hold the
  // cells that it needs. This too may overlap a step.
  [[nodiscard]] virtual int context() const = 0;
  [[nodiscard]] virtual int tokens_read() const = 0;
  // Zero if the last call needed no pass.
  [[nodiscard]] virtual int last_pass_size() const = 0;
  // Positions computed after the prompt.
  [[nodiscard]] virtual std::int64_t evaluations() const = 0;
};

// What a draft keeps for an engine's life, such as its weights and cache.
class Draft {
public:
  virtual ~Draft() = default;

  // Null if the request turns this kind off. `request` outlives the drafter, and no other drafter
  // has the slot meanwhile.
  virtual std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& make_sampler,
                                         int slot) = 0;
  // Comes after each reply, for a draft that stores what it has learnt.
  virtual void save() {}
  // Also after a call has thrown, when the cache may be in any state.
  virtual void clear_cache() {}
  [[nodiscard]] virtual int slots() const { return kMaxReplies; }
  // Of the model that its steps run; zero for an instant draft.
  [[nodiscard]] virtual double parameters() const { return 0; }
};

// This is an instant draft that keeps nothing from one reply to the next.
template <class Kind> class StatelessDraft final : public Draft {
public:
  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& /*make_sampler*/,
                                 int /*slot*/) override {
    return request.speculation.lookup ? std::make_unique<Kind>() : nullptr;
  }
};

// Any number of instant drafts, and at most one stepped.
using Drafts = std::vector<std::unique_ptr<Draft>>;

} // namespace ssd
