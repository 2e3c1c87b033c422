// An MTP or EAGLE-3 head, as a stepped draft. Each of its inputs is a token and the hidden state at
// the position before it. Within the text that state is the target's. Below the root it is the
// head's own prediction, which is how a head gets ahead of a verification.
#include <algorithm>
#include <limits>
#include <map>

#include "decode/cache/kv_tree.h"
#include "decode/drafts/head_inputs.h"
#include "decode/drafts/kinds.h"
#include "decode/sampling/acceptance.h"
#include "decode/sampling/history_buffer.h"

namespace ssd {
namespace {

// It starts as a draft model does.
constexpr DraftKind kKind{.name = "head",
                          .origin = Origin::Draft,
                          .weights = {0, 1, 0, 0.25},
                          .stiffness = {6, 14, 1, 30}};

class HeadDrafter final : public SteppedDrafter {
public:
  HeadDrafter(HeadInputs& head, KvTree& kv, const Request& request, Sampler sampler)
      : head_(head), kv_(kv), request_(request), sampler_(std::move(sampler)) {}

  void resume(Tokens text) override {
    head_.cut(head_.states().keep(text));
    nodes_.clear();
    const int unread = length_of(head_.text()) - kv_.keep(head_.text());
    tokens_read_ = std::max(head_.end() - unread, length_of(text) - TargetStates::kCapacity);
  }
  void finish(Tokens /*text*/) override { kv_.keep(head_.text()); }
  void clear_cache() override {
    head_.cut(0);
    kv_.clear();
  }
  void set_threads(PassThreads threads) override { head_.set_threads(threads); }

  void observe(const TargetOutput& output) override {
    if (output.state) {
      head_.states().add(output.history, output.state);
    }
  }

  void read(Tokens text, const Interrupt& interrupt) override {
    follow(text, TargetStates::kCapacity);
    if (kv_.read(head_.text(), interrupt)) {
      tokens_read_ = length_of(text);
    }
  }

  // A node needs its parent's predicted state, so a pass goes only one level down.
  Guesses guess(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) override {
    follow(text, TargetStates::kCapacity);
    const auto is_possible = [&](const Path& path) {
      return head_.end() == length_of(text) &&
             length_of(head_.text()) + length_of(path) <= head_.limits().context;
    };
    std::vector<Path> due;
    for (const Path& path : paths) {
      if (Path next = next_towards(path); is_possible(path) && std::ranges::count(due, next) == 0) {
        due.push_back(std::move(next));
      }
    }
    while (tree_size(due) >= head_.limits().batch) {
      due.pop_back();
    }
    if (!due.empty() && !evaluate(due, interrupt)) {
      return {};
    }
    tokens_read_ = length_of(text);

    Guesses guesses;
    for (const Path& path : paths) {
      const auto output = static_cast<int>(std::ranges::find(due, path) - due.begin());
      if (!is_possible(path)) {
        guesses.emplace_back();
      } else if (output == length_of(due)) {
        guesses.emplace_back(Guess{.ranked = {}, .unfinished = true});
      } else {
        guesses.push_back(guess_or_end_branch(kKind, [&] {
          return guess_token(request_.speculation, sampler_, kv_.logits(output),
                             history_.with(text, path));
        }));
      }
    }
    return guesses;
  }

  Guesses review(Tokens text, int length, const Interrupt& interrupt) override {
    const Tokens known = text.first(text.size() - 1);
    follow(known, length);
    const int count = head_.end() == length_of(known) ? head_.unbroken(length / 2) : 0;
    Guesses guesses;
    if (count > 0 && kv_.evaluate_last(head_.text(), count, interrupt)) {
      pass_size_ = kv_.last_pass_size();
      for (int output = 0; output < count; ++output) {
        const Tokens history = text.first(text.size() - count + output);
        guesses.push_back(guess_or_end_branch(
            kKind, [&] { return guess_with_shared_noise(sampler_, kv_.logits(output), history); }));
      }
    }
    return guesses;
  }

  [[nodiscard]] bool reads_target_states() const override { return true; }
  [[nodiscard]] int context() const override { return std::numeric_limits<int>::max(); }
  [[nodiscard]] int tokens_read() const override { return tokens_read_; }
  [[nodiscard]] int last_pass_size() const override { return pass_size_; }
  [[nodiscard]] std::int64_t evaluations() const override { return evaluations_; }

private:
  struct Node {
    Path inputs;           // see HeadInputs::with_predicted_state
    SharedState predicted; // once it has been evaluated
  };

  // Begins every call. With new states from the target, the predictions start afresh, so that their
  // errors do not add up from round to round.
  void follow(Tokens text, int most_tokens) {
    pass_size_ = 0;
    if (length_of(text) <= head_.end()) {
      return;
    }
    const int context = head_.limits().context;
    const int added = std::min(most_tokens, length_of(text) - head_.end());
    if (length_of(head_.text()) + added + kMaxDepth > context) { // it goes on from the latest
      head_.cut(0);
      most_tokens = std::min(most_tokens, context / 2);
    }
    nodes_.clear();
    kv_.keep(head_.text());
    head_.follow(text, length_of(text) - most_tokens);
  }

  // The first node on the way that has not been evaluated, or else the last.
  [[nodiscard]] Path next_towards(const Path& path) const {
    Path next;
    const auto is_evaluated = [&] { return nodes_.contains(next) && nodes_.at(next).predicted; };
    while (next.size() < path.size() && is_evaluated()) {
      next.push_back(path[next.size()]);
    }
    return next;
  }

  bool evaluate(std::span<const Path> paths, const Interrupt& interrupt) {
    std::vector<Path> inputs;
    for (const Path& path : paths) {
      Node& node = nodes_[path];
      if (node.inputs.size() < path.size()) {
        const Node& parent = nodes_.at({path.begin(), path.end() - 1});
        node.inputs = parent.inputs;
        node.inputs.push_back(head_.with_predicted_state(path.back(), parent.predicted));
      }
      inputs.push_back(node.inputs);
    }
    const bool finished = kv_.evaluate(head_.text(), inputs, interrupt);
    pass_size_ = kv_.last_pass_size();
    evaluations_ += pass_size_;
    for (int output = 0; finished && output < length_of(paths); ++output) {
      nodes_[paths[output]].predicted = kv_.state(output);
    }
    return finished;
  }

  HeadInputs& head_;
  KvTree& kv_;
  const Request& request_;
  Sampler sampler_;
  HistoryBuffer history_;
  std::map<Path, Node> nodes_; // below the present text
  int tokens_read_ = 0;
  int pass_size_ = 0;
  std::int64_t evaluations_ = 0;
};

class HeadDraft final : public Draft {
public:
  explicit HeadDraft(Model& head) : head_(head), kv_(head_) {}

  std::unique_ptr<Drafter> start(const Request& request,
                                 const SamplerFactory& make_sampler) override {
    return std::make_unique<HeadDrafter>(head_, kv_, request, make_sampler());
  }
  void clear_cache() override {
    head_.cut(head_.states().keep({}));
    kv_.clear();
  }
  [[nodiscard]] double parameters() const override { return head_.limits().parameters; }

private:
  HeadInputs head_;
  KvTree kv_;
};

} // namespace

std::unique_ptr<Draft> make_head(Model& head) { return std::make_unique<HeadDraft>(head); }

} // namespace ssd
