// A smaller language model with the target's vocabulary, as a stepped draft.
#include <algorithm>
#include <atomic>

#include "decode/cache/kv_tree.h"
#include "decode/cache/state_tree.h"
#include "decode/drafts/excerpt.h"
#include "decode/drafts/kinds.h"
#include "decode/drafts/shortlist.h"
#include "decode/sampling/acceptance.h"
#include "decode/sampling/history_buffer.h"

namespace ssd {
namespace {

// Its one signal is the log-odds of its own confidence.
constexpr DraftKind kModelKind{.name = "model",
                               .origin = Origin::Draft,
                               .beside_stepped = {0.43, 4.60, -0.49, 1.91, -0.16, 0},
                               .alone = {}};

// `Tree` is KvTree, or for a recurrent model a reference to its StateTree.
template <class Tree> class ModelDrafter final : public SteppedDrafter {
public:
  ModelDrafter(Model& model, Shortlist& shortlist, Tree kv, int target_vocabulary,
               const Request& request, Sampler sampler)
      : model_(model), shortlist_(shortlist), kv_(std::forward<Tree>(kv)), limits_(model.limits()),
        shared_vocabulary_(std::min(limits_.vocabulary, target_vocabulary)), request_(request),
        sampler_(std::move(sampler)) {
    kv_.evaluations = {.first_position = length_of(request.prompt) - excerpt_.skipped()};
    shortlist_.add_prompt(request.prompt);
  }

  void observe(const TargetOutput& output) override { shortlist_.observe(output); }

  void resume(Tokens text) override {
    has_cells_ = true;
    const int held = kv_.switch_to(own_text(text));
    tokens_read_ = excerpt_.skipped() + held;
  }

  void suspend() override { kv_.release(); }
  void finish(Tokens text) override { kv_.finish(own_text(text)); }
  void set_threads(PassThreads threads) override { model_.set_threads(threads); }

  void read(Tokens text, const Interrupt& interrupt) override {
    model_.set_window(0); // any of it may be quoted later
    if (const Tokens own = own_text(text); reserve(own)) {
      kv_.restore(own, interrupt);
      tokens_read_ = kv_.read(own, interrupt) ? length_of(text) : tokens_read_;
    }
  }

  void add_to_step(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) override {
    std::vector<Path> own_paths(paths.size());
    std::ranges::transform(paths, own_paths.begin(),
                           [&](const Path& path) { return excerpt_.own_tokens(path); });
    // The pass has no window if any of its replies needs the whole text.
    if (const int window = excerpt_.window_for(own_text(text));
        window == 0 || !kv_.has_pending_inputs()) {
      model_.set_window(window);
    }
    is_in_step_ = reserve(own_text(text)) && kv_.add_to_pass(own_text(text), own_paths, interrupt);
  }

  bool run_step(const Interrupt& interrupt) override {
    shortlist_.apply();
    return kv_.run_pass(interrupt);
  }

  Guesses take_guesses(Tokens text, std::span<const Path> paths) override {
    Guesses guesses(paths.size(), unfinished_guess());
    for (int output = 0; is_in_step_ && output < length_of(paths); ++output) {
      tokens_read_ = length_of(text);
      guesses[output] = guess_or_end_branch(kModelKind, [&] {
        return guess_token(request_.speculation, sampler_, logits(output),
                           history_.with(text, paths[output]));
      });
    }
    // A new excerpt that is begun here is read in a step of its own, which no outcome cuts short.
    make_room(text, 2 + kMaxLookahead);
    return guesses;
  }

  Guesses review(Tokens text, int length, const Interrupt& interrupt) override {
    const Tokens known = own_text(all_but_last(text));
    const int start = std::max(0, length_of(known) - length);
    const int count = (length_of(known) - start + 1) / 2; // the first half is only context
    const std::vector<Token> sample = joined(
        known.first(std::min(tokens_read_ - excerpt_.skipped(), start)), known.subspan(start));
    model_.set_window(excerpt_.window_for(known));
    shortlist_.apply();
    Guesses guesses;
    if (reserve(sample) && kv_.evaluate_last(sample, count, interrupt)) {
      for (int output = 0; output < count; ++output) {
        const Tokens history = text.first(text.size() - count + output);
        guesses.push_back(guess_or_end_branch(kModelKind, [&] {
          return guess_with_shared_noise(sampler_, logits(output), history);
        }));
      }
    }
    return guesses;
  }

  [[nodiscard]] int context() const override { return has_cells_ ? Excerpt::reach(limits_) : 0; }
  [[nodiscard]] int tokens_read() const override { return tokens_read_; }
  [[nodiscard]] int last_pass_size() const override { return kv_.last_pass_size(); }
  [[nodiscard]] std::int64_t evaluations() const override { return kv_.evaluations.count; }

private:
  bool reserve(Tokens own) { return has_cells_ = kv_.reserve(own); }

  // The text may then grow by `growth`, and still leave room for the longest path.
  void make_room(Tokens text, int growth) {
    if (excerpt_.make_room(length_of(text), growth + kMaxDepth)) {
      tokens_read_ = std::min(tokens_read_, Excerpt::kOpening) + excerpt_.skipped();
    }
  }

  Tokens own_text(Tokens text) {
    make_room(text, 0);
    return excerpt_.of(text);
  }

  [[nodiscard]] Logits logits(int output) const {
    return kv_.logits(output).first(shared_vocabulary_);
  }

  Model& model_;
  Shortlist& shortlist_;
  Tree kv_;
  ModelLimits limits_;
  int shared_vocabulary_;
  const Request& request_;
  Sampler sampler_;
  HistoryBuffer history_;
  Excerpt excerpt_{limits_, length_of(request_.prompt), request_.max_tokens};
  int tokens_read_ = excerpt_.skipped();
  std::atomic<bool> has_cells_ = true;
  bool is_in_step_ = false;
};

KvTree tree_in(KvCache& cache, int slot) { return KvTree(cache, slot); }
StateTree& tree_in(StateTree& only, int /*slot*/) { return only; }

template <class Cache> class DraftModel final : public Draft {
public:
  DraftModel(Model& model, int target_vocabulary, PromptStore* store)
      : model_(model), cache_(model, store), shortlist_(model),
        target_vocabulary_(target_vocabulary) {}

  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& make_sampler,
                                 int slot) override {
    return std::make_unique<ModelDrafter<decltype(tree_in(cache_, slot))>>(
        model_, shortlist_, tree_in(cache_, slot), target_vocabulary_, request, make_sampler());
  }
  void clear_cache() override { cache_.clear(); }
  [[nodiscard]] int slots() const override { return model_.limits().replies; }
  [[nodiscard]] double parameters() const override { return model_.limits().parameters; }

private:
  Model& model_;
  Cache cache_;
  Shortlist shortlist_;
  int target_vocabulary_;
};

} // namespace

std::unique_ptr<Draft> make_draft_model(Model& model, const ModelLimits& target,
                                        PromptStore* store) {
  if (model.limits().recurrent) {
    return std::make_unique<DraftModel<StateTree>>(model, target.vocabulary, store);
  }
  return std::make_unique<DraftModel<KvCache>>(model, target.vocabulary, store);
}

} // namespace ssd
