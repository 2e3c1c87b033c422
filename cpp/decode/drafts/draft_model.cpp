// A smaller language model with the target's vocabulary, as a stepped draft.
#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "decode/cache/kv_tree.h"
#include "decode/cache/state_tree.h"
#include "decode/drafts/kinds.h"
#include "decode/sampling/acceptance.h"
#include "decode/sampling/history_buffer.h"

namespace ssd {
namespace {

// Its one signal is the log-odds of its own confidence. The weights are from benchmarks/replay.
constexpr DraftKind kModelKind{.name = "model",
                               .origin = Origin::Draft,
                               .weights = {0, 1, 0, 0.25},
                               .stiffness = {6, 14, 1, 30}};

constexpr int kWindow = 256; // the latest tokens, to which it attends in a long text
constexpr int kOpening = 32; // the first tokens, to which it always attends

// Of a long prompt it reads only the opening and the end, so that it is soon ready. The count moves
// in large steps, so that a chat's next turn mostly finds the last one cached.
int tokens_to_skip(int prompt_length) {
  return std::max(0, prompt_length - kOpening - kWindow) / kWindow * kWindow;
}

std::uint64_t trigram_at(Tokens text, int start) {
  const auto bits = [&](int at) { return static_cast<std::uint64_t>(text[start + at]); };
  return bits(0) << 42 | bits(1) << 21 | bits(2);
}

// `Tree` is KvTree, or for a recurrent model a reference to its StateTree.
template <class Tree> class ModelDrafter final : public SteppedDrafter {
public:
  ModelDrafter(Model& model, Tree kv, int target_vocabulary, const Request& request,
               Sampler sampler)
      : model_(model), kv_(std::forward<Tree>(kv)), limits_(model.limits()),
        shared_vocabulary_(std::min(limits_.vocabulary, target_vocabulary)), request_(request),
        sampler_(std::move(sampler)) {
    kv_.evaluations = {.first_position = length_of(request.prompt) - skipped_};
  }

  void resume(Tokens text) override {
    has_cells_ = true;
    tokens_read_ = skipped_ + kv_.switch_to(own_text(text));
  }

  void suspend() override { kv_.release(); }
  void finish(Tokens text) override { kv_.finish(own_text(text)); }
  void set_threads(PassThreads threads) override { model_.set_threads(threads); }

  void read(Tokens text, const Interrupt& interrupt) override {
    model_.set_window(0); // any of it may be quoted later
    if (reserve(own_text(text)) && kv_.read(own_text(text), interrupt)) {
      tokens_read_ = length_of(text);
    }
  }

  void add_to_step(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) override {
    std::vector<Path> own_paths(paths.size());
    std::ranges::transform(paths, own_paths.begin(),
                           [&](const Path& path) { return own_tokens(path); });
    // The pass has no window if any of its replies needs the whole text.
    if (const int window = window_for(own_text(text)); window == 0 || !kv_.has_pending_inputs()) {
      model_.set_window(window);
    }
    is_in_step_ = reserve(own_text(text)) && kv_.add_to_pass(own_text(text), own_paths, interrupt);
  }

  bool run_step(const Interrupt& interrupt) override { return kv_.run_pass(interrupt); }

  Guesses take_guesses(Tokens text, std::span<const Path> paths) override {
    Guesses guesses(paths.size(), unfinished_guess());
    for (int output = 0; is_in_step_ && output < length_of(paths); ++output) {
      tokens_read_ = length_of(text);
      guesses[output] = guess_or_end_branch(kModelKind, [&] {
        return guess_token(request_.speculation, sampler_, logits(output),
                           history_.with(text, paths[output]));
      });
    }
    return guesses;
  }

  Guesses review(Tokens text, int length, const Interrupt& interrupt) override {
    const Tokens known = own_text(all_but_last(text));
    const int start = std::max(0, length_of(known) - length);
    const int count = (length_of(known) - start + 1) / 2; // the first half is only context
    const std::vector<Token> excerpt =
        joined(known.first(std::min(tokens_read_ - skipped_, start)), known.subspan(start));
    model_.set_window(window_for(known));
    Guesses guesses;
    if (reserve(excerpt) && kv_.evaluate_last(excerpt, count, interrupt)) {
      for (int output = 0; output < count; ++output) {
        const Tokens history = text.first(text.size() - count + output);
        guesses.push_back(guess_or_end_branch(kModelKind, [&] {
          return guess_with_shared_noise(sampler_, logits(output), history);
        }));
      }
    }
    return guesses;
  }

  [[nodiscard]] int context() const override { return has_cells_ ? limits_.context + skipped_ : 0; }
  [[nodiscard]] int tokens_read() const override { return tokens_read_; }
  [[nodiscard]] int last_pass_size() const override { return kv_.last_pass_size(); }
  [[nodiscard]] std::int64_t evaluations() const override { return kv_.evaluations.count; }

private:
  bool reserve(Tokens own) { return has_cells_ = kv_.reserve(own); }

  // The target's vocabulary may end in padding that ours lacks. Token 0 stands in for that.
  [[nodiscard]] std::vector<Token> own_tokens(Tokens text) const {
    std::vector<Token> tokens(text.begin(), text.end());
    std::ranges::replace_if(tokens, [&](Token token) { return token >= limits_.vocabulary; }, 0);
    return tokens;
  }

  // The same for a prefix of the reply's text, less what it skips. It converts only what is new.
  Tokens own_text(Tokens text) {
    const auto add = [&](int begin, int end) {
      const std::vector<Token> added = own_tokens(text.first(end).subspan(std::min(begin, end)));
      text_.insert(text_.end(), added.begin(), added.end());
    };
    add(length_of(text_), std::min(kOpening, length_of(text)));
    add(length_of(text_) + skipped_, length_of(text));
    return Tokens(text_).first(text.size() - skipped_);
  }

  // In a long text most of a step is attention. Distant tokens seldom improve a small model's
  // guess, so it sees them only while the text is quoting them.
  int window_for(Tokens text) {
    const int length = length_of(text);
    for (; indexed_ + 3 <= length - kWindow; ++indexed_) {
      distant_trigrams_.insert(trigram_at(text, indexed_));
    }
    const bool sees_all =
        length <= kWindow || distant_trigrams_.contains(trigram_at(text, length - 3));
    return sees_all ? 0 : kWindow;
  }

  [[nodiscard]] std::span<const float> logits(int output) const {
    return kv_.logits(output).first(shared_vocabulary_);
  }

  Model& model_;
  Tree kv_;
  ModelLimits limits_;
  int shared_vocabulary_;
  const Request& request_;
  Sampler sampler_;
  HistoryBuffer history_;
  std::vector<Token> text_;
  int skipped_ = tokens_to_skip(length_of(request_.prompt));
  int tokens_read_ = skipped_;
  std::atomic<bool> has_cells_ = true;
  bool is_in_step_ = false;
  std::unordered_set<std::uint64_t> distant_trigrams_; // those before the window
  int indexed_ = 0;
};

KvTree tree_in(KvCache& cache, int slot) { return KvTree(cache, slot); }
StateTree& tree_in(StateTree& only, int /*slot*/) { return only; }

template <class Cache> class DraftModel final : public Draft {
public:
  DraftModel(Model& model, int target_vocabulary)
      : model_(model), cache_(model), target_vocabulary_(target_vocabulary) {}

  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& make_sampler,
                                 int slot) override {
    return std::make_unique<ModelDrafter<decltype(tree_in(cache_, slot))>>(
        model_, tree_in(cache_, slot), target_vocabulary_, request, make_sampler());
  }
  void clear_cache() override { cache_.clear(); }
  [[nodiscard]] int slots() const override { return model_.limits().replies; }
  [[nodiscard]] double parameters() const override { return model_.limits().parameters; }

private:
  Model& model_;
  Cache cache_;
  int target_vocabulary_;
};

} // namespace

std::unique_ptr<Draft> make_draft_model(Model& model, const ModelLimits& target) {
  if (model.limits().recurrent) {
    return std::make_unique<DraftModel<StateTree>>(model, target.vocabulary);
  }
  return std::make_unique<DraftModel<KvCache>>(model, target.vocabulary);
}

} // namespace ssd
