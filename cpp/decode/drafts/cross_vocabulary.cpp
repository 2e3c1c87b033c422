// A language model with another vocabulary, as a stepped draft. It runs as an ordinary draft model
// on its own text, and its logits are translated.
#include <atomic>
#include <stdexcept>

#include "decode/cache/kv_tree.h"
#include "decode/drafts/alignment.h"
#include "decode/drafts/excerpt.h"
#include "decode/drafts/kinds.h"
#include "decode/drafts/translator.h"
#include "decode/sampling/history_buffer.h"
#include "decode/sampling/likeliest.h"

namespace ssd {
namespace {

// Keeps the best logits as they are. The reply's sampling options apply after the translation.
class BestLogits final : public LogitsProcessor {
public:
  Result apply(Logits logits, Tokens /*history*/, int wanted) override {
    best_ = likeliest_tokens(logits, wanted);
    if (best_.empty()) {
      throw std::runtime_error("its logits are not finite numbers; its file may be damaged");
    }
    return {.kept = best_, .dropped = {}};
  }

private:
  std::vector<Candidate> best_;
};

class CrossVocabularyDrafter final : public SteppedDrafter {
public:
  CrossVocabularyDrafter(Draft& model, ModelLimits limits, const PieceIndex& target,
                         const PieceIndex& draft, const Request& request, Sampler sampler, int slot)
      : limits_(limits), alignment_(target, draft, request.draft_prompt),
        translator_(target, draft, std::move(sampler)) {
    follow(request.prompt);
    own_request_.prompt = joined(alignment_.settled(), alignment_.tail());
    own_request_.max_tokens = kAnyLength;
    started_ = model.start(
        own_request_, [] { return Sampler(std::make_unique<BestLogits>(), 0, 0); }, slot);
  }

  void resume(Tokens text) override {
    follow(text);
    model().resume(alignment_.settled());
  }
  void finish(Tokens text) override {
    follow(text);
    model().finish(joined(alignment_.settled(), alignment_.tail()));
  }
  void suspend() override { model().suspend(); }
  void set_threads(PassThreads threads) override { model().set_threads(threads); }

  void read(Tokens text, const Interrupt& interrupt) override {
    follow(text);
    if (fits({})) {
      model().read(alignment_.settled(), interrupt);
      pass_size_ = model().last_pass_size();
    }
  }

  // At most one pass, so that the planner prices each, and an outcome never waits for several.
  void add_to_step(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) override {
    follow(text);
    results_.clear();
    for (const Path& path : paths) {
      results_.push_back(translate(text, path));
    }
    needed_ = needed_tails();
    if (!needed_.empty()) {
      model().add_to_step(alignment_.settled(), needed_, interrupt);
    }
  }

  bool run_step(const Interrupt& interrupt) override {
    const bool finished = model().run_step(interrupt);
    pass_size_ = model().last_pass_size();
    return finished;
  }

  Guesses take_guesses(Tokens text, std::span<const Path> paths) override {
    if (!needed_.empty()) {
      Guesses own = model().take_guesses(alignment_.settled(), needed_);
      for (std::size_t i = 0; i < own.size(); ++i) {
        remember(std::move(needed_[i]), std::move(own[i]));
      }
    }
    Guesses guesses;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      Translator::Result result =
          is_waiting(results_[i]) ? translate(text, paths[i]) : std::move(results_[i]);
      guesses.push_back(is_waiting(result) ? unfinished_guess() : std::move(result.guess));
    }
    return guesses;
  }

  // A guess that is right looks ahead along the text itself, so one pass serves them all.
  Guesses review(Tokens text, int length, const Interrupt& interrupt) override {
    const int start = std::max(alignment_.followed(), length_of(text) - length / 2);
    follow(text.first(start));
    const Path tail = alignment_.tail(text.subspan(start));
    const Tokens settled = alignment_.settled();
    if (start == length_of(text) || tail.empty() || !has_room_for(length_of(tail))) {
      return {};
    }
    Guesses own = model().review(joined(settled, tail), length, interrupt);
    pass_size_ = model().last_pass_size();
    if (own.empty()) {
      return {};
    }
    for (int back = 1; back <= std::min(length_of(own), length_of(tail)); ++back) {
      remember({tail.begin(), tail.end() - back}, std::move(own[own.size() - back]));
    }

    Guesses guesses;
    for (int at = start; at < length_of(text); ++at) {
      const Path before = alignment_.tail(text.subspan(start, at - start));
      guesses.push_back(translator_.translate(text.first(at), before, known_).guess);
    }
    return guesses;
  }

  // These two take a token of its own text for one of the target's.
  [[nodiscard]] int context() const override { return model().context() > 0 ? context_.load() : 0; }
  [[nodiscard]] int tokens_read() const override {
    const int unread = length_of(alignment_.settled()) - model().tokens_read();
    return std::max(0, alignment_.followed() - unread);
  }
  [[nodiscard]] int last_pass_size() const override { return pass_size_; }
  [[nodiscard]] std::int64_t evaluations() const override { return model().evaluations(); }

private:
  [[nodiscard]] SteppedDrafter& model() const { return dynamic_cast<SteppedDrafter&>(*started_); }

  // Begins every call.
  void follow(Tokens text) {
    pass_size_ = 0;
    const Tokens settled = alignment_.follow(text);
    DraftLogits still_ahead;
    for (auto& [tail, logits] : known_) {
      if (common_prefix(tail, settled) == length_of(settled)) {
        still_ahead.emplace(Path(tail.begin() + length_of(settled), tail.end()), std::move(logits));
      }
    }
    known_ = std::move(still_ahead);
    context_ = alignment_.followed() + Excerpt::reach(limits_) - length_of(alignment_.settled());
  }

  [[nodiscard]] bool has_room_for(int tokens) const {
    return length_of(alignment_.settled()) + tokens < Excerpt::reach(limits_);
  }
  [[nodiscard]] bool fits(Tokens tail) const {
    return length_of(tail) <= kMaxDepth && has_room_for(length_of(tail));
  }
  [[nodiscard]] bool is_waiting(const Translator::Result& result) const {
    return result.needs && fits(*result.needs);
  }

  Translator::Result translate(Tokens text, Tokens path) {
    return translator_.translate(history_.with(text, path), alignment_.tail(path), known_);
  }

  // As many as fit in a pass.
  [[nodiscard]] std::vector<Path> needed_tails() const {
    std::vector<Path> tails;
    for (const Translator::Result& result : results_) {
      if (result.needs && fits(*result.needs) && std::ranges::count(tails, *result.needs) == 0) {
        tails.push_back(*result.needs);
      }
    }
    while (tails.size() > 1 && tree_size(tails) >= limits_.batch) {
      tails.pop_back();
    }
    return tails;
  }

  void remember(Path tail, std::optional<Guess> own) {
    if (own && !own->unfinished) {
      known_.insert_or_assign(std::move(tail), std::move(own->ranked));
    }
  }

  ModelLimits limits_;
  Alignment alignment_;
  Translator translator_;
  Request own_request_;
  std::unique_ptr<Drafter> started_;
  DraftLogits known_;
  std::vector<Translator::Result> results_; // of the step in progress, before its pass
  std::vector<Path> needed_;                // of that pass
  HistoryBuffer history_;
  std::atomic<int> context_ = 0;
  int pass_size_ = 0;
};

class CrossVocabularyDraft final : public Draft {
public:
  CrossVocabularyDraft(Model& model, const VocabularyPair& vocabularies, PromptStore* store)
      : limits_(model.limits()), model_(make_draft_model(model, limits_, store)),
        target_(vocabularies.target), draft_(vocabularies.draft) {}

  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& make_sampler,
                                 int slot) override {
    const auto& [tokens, stands_for] = request.draft_prompt;
    if (tokens.empty() || !limits_.knows(tokens) || stands_for < 0 ||
        stands_for > length_of(request.prompt)) {
      throw std::invalid_argument("a draft with another vocabulary needs a prompt of its own");
    }
    return std::make_unique<CrossVocabularyDrafter>(*model_, limits_, target_, draft_, request,
                                                    make_sampler(), slot);
  }
  void clear_cache() override { model_->clear_cache(); }
  [[nodiscard]] int slots() const override { return limits_.replies; }
  [[nodiscard]] double parameters() const override { return limits_.parameters; }

private:
  ModelLimits limits_;
  std::unique_ptr<Draft> model_;
  PieceIndex target_;
  PieceIndex draft_;
};

} // namespace

std::unique_ptr<Draft> make_cross_vocabulary_draft(Model& model, const VocabularyPair& vocabularies,
                                                   PromptStore* store) {
  return std::make_unique<CrossVocabularyDraft>(model, vocabularies, store);
}

} // namespace ssd
