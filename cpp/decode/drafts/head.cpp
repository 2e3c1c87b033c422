// A head, as a stepped draft. Each of its inputs is a token and the hidden state at the position
// before it. Within the text that state is the target's. Below the root it is the head's own
// prediction, which is how a head gets ahead of a verification.
#include <algorithm>
#include <atomic>
#include <deque>
#include <map>

#include "decode/cache/kv_tree.h"
#include "decode/drafts/head_inputs.h"
#include "decode/drafts/kinds.h"
#include "decode/drafts/shortlist.h"
#include "decode/sampling/acceptance.h"
#include "decode/sampling/history_buffer.h"

namespace ssd {
namespace {

// It starts as a draft model does.
constexpr DraftKind kHeadKind{.name = "head",
                              .origin = Origin::Draft,
                              .beside_stepped = {0.43, 4.60, -0.49, 1.91, -0.16, 0},
                              .alone = {}};

class HeadDrafter final : public SteppedDrafter {
public:
  HeadDrafter(Model& model, HeadInputs& head, Shortlist& shortlist, KvTree kv,
              const Request& request, Sampler sampler)
      : model_(model), limits_(model.limits()), head_(head), shortlist_(shortlist),
        kv_(std::move(kv)), request_(request), sampler_(std::move(sampler)) {
    kv_.complete_with([&head](Input& input) { head.complete(input); });
    shortlist_.add_prompt(request.prompt);
  }

  void resume(Tokens text) override {
    has_cells_ = true;
    head_.cut(head_.states().keep(text));
    nodes_.clear();
    const int unread = length_of(head_.text()) - kv_.keep(head_.text());
    tokens_read_ = std::max(head_.end() - unread, length_of(text) - TargetStates::kCapacity);
  }
  void suspend() override { kv_.release(); }
  void finish(Tokens /*text*/) override { kv_.finish(head_.text()); }
  void set_threads(PassThreads threads) override { model_.set_threads(threads); }

  void observe(const TargetOutput& output) override {
    if (limits_.block == 0) { // A block's later positions could not follow the target's subject.
      shortlist_.observe(output);
    }
    if (output.state) {
      head_.states().add(output.history, output.state);
    }
  }

  void read(Tokens text, const Interrupt& interrupt) override {
    follow(text, TargetStates::kCapacity);
    if (reserve() && kv_.read(head_.text(), interrupt)) {
      tokens_read_ = length_of(text);
    }
  }

  // A node needs its parent's predicted state, so a pass goes only one level down.
  void add_to_step(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) override {
    follow(text, TargetStates::kCapacity);
    due_.clear();
    for (const Path& path : paths) {
      if (Path next = next_towards(path);
          is_possible(text, path) && std::ranges::count(due_, next) == 0) {
        due_.push_back(std::move(next));
      }
    }
    while (tree_size(due_) >= limits_.batch) {
      due_.pop_back();
    }
    const std::int64_t before = kv_.evaluations.count;
    if (!due_.empty() &&
        !(reserve() && kv_.add_to_pass(head_.text(), inputs_for(due_), interrupt))) {
      due_.clear();
    }
    evaluations_ += kv_.evaluations.count - before;
  }

  bool run_step(const Interrupt& interrupt) override {
    shortlist_.apply();
    const bool finished = kv_.run_pass(interrupt);
    pass_size_ = kv_.last_pass_size();
    return finished;
  }

  Guesses take_guesses(Tokens text, std::span<const Path> paths) override {
    tokens_read_ = length_of(text);
    for (int output = 0; output < length_of(due_); ++output) {
      nodes_[due_[output]].predicted = kv_.state(output);
    }
    Guesses guesses;
    for (const Path& path : paths) {
      const auto output = static_cast<int>(std::ranges::find(due_, path) - due_.begin());
      if (!is_possible(text, path)) {
        guesses.emplace_back();
      } else if (output == length_of(due_)) {
        guesses.emplace_back(unfinished_guess());
      } else {
        std::optional<Guess>& guess =
            guesses.emplace_back(guess_from(kv_.logits(output), text, path));
        if (guess) {
          add_rest_of_block(*guess, output, text);
        }
      }
    }
    return guesses;
  }

  Guesses review(Tokens text, int length, const Interrupt& interrupt) override {
    if (!limits_.drafts_ahead) { // Such a head guesses only where its target stands.
      pass_size_ = 0;
      return {};
    }
    const Tokens known = all_but_last(text);
    follow(known, length);
    shortlist_.apply();
    const int count = head_.end() == length_of(known) ? head_.unbroken(length / 2) : 0;
    Guesses guesses;
    if (count > 0 && reserve() && kv_.evaluate_last(head_.text(), count, interrupt)) {
      pass_size_ = kv_.last_pass_size();
      for (int output = 0; output < count; ++output) {
        const Tokens history = text.first(text.size() - count + output);
        guesses.push_back(guess_or_end_branch(kHeadKind, [&] {
          return guess_with_shared_noise(sampler_, kv_.logits(output), history);
        }));
      }
    }
    return guesses;
  }

  [[nodiscard]] bool reads_target_states() const override { return true; }
  [[nodiscard]] int block() const override { return limits_.block; }
  [[nodiscard]] int context() const override { return has_cells_ ? kAnyLength : 0; }
  [[nodiscard]] int tokens_read() const override { return tokens_read_; }
  [[nodiscard]] int last_pass_size() const override { return pass_size_; }
  [[nodiscard]] std::int64_t evaluations() const override { return evaluations_; }

private:
  struct Node {
    Path inputs;           // see HeadInputs::with_predicted_state
    SharedState predicted; // once it has been evaluated
  };

  std::optional<Guess> guess_from(Logits logits, Tokens text, Tokens path) {
    return guess_or_end_branch(kHeadKind, [&] {
      return guess_token(request_.speculation, sampler_, logits, history_.with(text, path));
    });
  }

  void add_rest_of_block(Guess& first, int output, Tokens text) {
    Path path{first.token()};
    const int depth = std::min(limits_.block, request_.speculation.lookahead);
    for (Guess* last = &first; length_of(path) < depth; last = last->next.get()) {
      const Logits logits = kv_.logits_after(output, path);
      std::optional<Guess> next =
          logits.size() == 0 ? std::nullopt : guess_from(logits, text, path);
      if (!next) {
        break;
      }
      path.push_back(next->token());
      last->next = std::make_shared<Guess>(std::move(*next));
    }
  }

  // Begins every call. With new states from the target, the predictions start afresh, so that their
  // errors do not add up from round to round.
  void follow(Tokens text, int most_tokens) {
    pass_size_ = 0;
    if (length_of(text) <= head_.end()) {
      return;
    }
    const int context = std::min(limits_.context, kLongestDraftText);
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

  bool reserve() { return has_cells_ = kv_.reserve(head_.text()); }

  [[nodiscard]] bool is_possible(Tokens text, Tokens path) const {
    return head_.end() == length_of(text) && (path.empty() || limits_.block == 0) &&
           length_of(head_.text()) + length_of(path) <= limits_.context;
  }

  std::vector<Path> inputs_for(std::span<const Path> paths) {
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
    return inputs;
  }

  Model& model_;
  ModelLimits limits_;
  HeadInputs& head_;
  Shortlist& shortlist_;
  KvTree kv_;
  const Request& request_;
  Sampler sampler_;
  HistoryBuffer history_;
  std::map<Path, Node> nodes_; // below the present text
  std::vector<Path> due_;      // those in the step in progress
  std::atomic<bool> has_cells_ = true;
  int tokens_read_ = 0;
  int pass_size_ = 0;
  std::int64_t evaluations_ = 0;
};

class HeadDraft final : public Draft {
public:
  explicit HeadDraft(Model& head) : head_(head), cache_(head), shortlist_(head) {
    while (length_of(inputs_) < head.limits().replies) {
      inputs_.emplace_back(head.limits());
    }
  }

  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& make_sampler,
                                 int slot) override {
    return std::make_unique<HeadDrafter>(head_, inputs_.at(slot), shortlist_, KvTree(cache_, slot),
                                         request, make_sampler());
  }
  void clear_cache() override {
    for (HeadInputs& inputs : inputs_) {
      inputs.cut(inputs.states().keep({}));
    }
    cache_.clear();
  }
  [[nodiscard]] int slots() const override { return length_of(inputs_); }
  [[nodiscard]] double parameters() const override { return head_.limits().parameters; }

private:
  Model& head_;
  std::deque<HeadInputs> inputs_; // by slot
  KvCache cache_;
  Shortlist shortlist_;
};

} // namespace

std::unique_ptr<Draft> make_head(Model& head) { return std::make_unique<HeadDraft>(head); }

} // namespace ssd
