// A language model with another vocabulary, as a stepped draft. It runs as an ordinary draft model
// on its own text, and its logits are translated.
#include <atomic>
#include <cmath>
#include <stdexcept>

#include "decode/cache/kv_tree.h"
#include "decode/drafts/alignment.h"
#include "decode/drafts/kinds.h"
#include "decode/drafts/translator.h"
#include "decode/sampling/history_buffer.h"

namespace ssd {
namespace {

// Keeps the best logits as they are. The reply's sampling options apply after the translation.
class BestLogits final : public LogitsProcessor {
public:
  Result apply(std::span<const float> logits, Tokens /*history*/, int wanted) override {
    best_.clear();
    for (Token token = 0; token < length_of(logits); ++token) {
      const double logit = logits[token];
      if ((length_of(best_) < wanted || logit > best_.back().score) && std::isfinite(logit)) {
        best_.insert(std::ranges::upper_bound(best_, logit, std::greater(), &Candidate::score),
                     {.token = token, .score = logit});
        best_.resize(std::min(length_of(best_), wanted));
      }
    }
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
                         const PieceIndex& draft, const Request& request, Sampler sampler)
      : limits_(limits), alignment_(target, draft, request.draft_prompt),
        translator_(target, draft, std::move(sampler)) {
    follow(request.prompt);
    own_request_.prompt = joined(alignment_.settled(), alignment_.tail());
    started_ =
        model.start(own_request_, [] { return Sampler(std::make_unique<BestLogits>(), 0, 0); });
  }

  void resume(Tokens text) override {
    follow(text);
    model().resume(alignment_.settled());
  }
  void finish(Tokens text) override {
    follow(text);
    model().finish(joined(alignment_.settled(), alignment_.tail()));
  }
  void clear_cache() override { model().clear_cache(); }
  void set_threads(PassThreads threads) override { model().set_threads(threads); }

  void read(Tokens text, const Interrupt& interrupt) override {
    follow(text);
    if (fits({})) {
      model().read(alignment_.settled(), interrupt);
      pass_size_ = model().last_pass_size();
    }
  }

  // At most one pass, so that the planner prices each, and an outcome never waits for several.
  Guesses guess(Tokens text, std::span<const Path> paths, const Interrupt& interrupt) override {
    follow(text);
    std::vector<Path> tails;
    std::vector<Translator::Result> results;
    for (const Path& path : paths) {
      tails.push_back(alignment_.tail(path));
      results.push_back(translator_.translate(history_.with(text, path), tails.back(), known_));
    }
    if (!evaluate_needs(results, interrupt)) {
      return {};
    }

    Guesses guesses;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      if (is_waiting(results[i])) {
        results[i] = translator_.translate(history_.with(text, paths[i]), tails[i], known_);
      }
      guesses.push_back(is_waiting(results[i]) ? Guess{.ranked = {}, .unfinished = true}
                                               : std::move(results[i].guess));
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
  [[nodiscard]] int context() const override { return context_; }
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
    context_ = alignment_.followed() + limits_.context - length_of(alignment_.settled());
  }

  [[nodiscard]] bool has_room_for(int tokens) const {
    return length_of(alignment_.settled()) + tokens < limits_.context;
  }
  [[nodiscard]] bool fits(Tokens tail) const {
    return length_of(tail) <= kMaxDepth && has_room_for(length_of(tail));
  }
  [[nodiscard]] bool is_waiting(const Translator::Result& result) const {
    return result.needs && fits(*result.needs);
  }

  // As many as fit in a pass. False if it is interrupted.
  bool evaluate_needs(std::span<const Translator::Result> results, const Interrupt& interrupt) {
    std::vector<Path> tails;
    for (const Translator::Result& result : results) {
      if (result.needs && fits(*result.needs) && std::ranges::count(tails, *result.needs) == 0) {
        tails.push_back(*result.needs);
      }
    }
    while (tails.size() > 1 && tree_size(tails) >= limits_.batch) {
      tails.pop_back();
    }
    if (tails.empty()) {
      return true;
    }
    Guesses own = model().guess(alignment_.settled(), tails, interrupt);
    pass_size_ = model().last_pass_size();
    for (std::size_t i = 0; i < own.size(); ++i) {
      remember(std::move(tails[i]), std::move(own[i]));
    }
    return !own.empty();
  }

  void remember(Path tail, std::optional<Guess> own) {
    if (own) {
      known_.insert_or_assign(std::move(tail), std::move(own->ranked));
    }
  }

  ModelLimits limits_;
  Alignment alignment_;
  Translator translator_;
  Request own_request_;
  std::unique_ptr<Drafter> started_;
  DraftLogits known_;
  HistoryBuffer history_;
  std::atomic<int> context_ = 0;
  int pass_size_ = 0;
};

class CrossVocabularyDraft final : public Draft {
public:
  CrossVocabularyDraft(Model& model, const VocabularyPair& vocabularies)
      : limits_(model.limits()), model_(make_draft_model(model, limits_)),
        target_(vocabularies.target), draft_(vocabularies.draft) {}

  std::unique_ptr<Drafter> start(const Request& request,
                                 const SamplerFactory& make_sampler) override {
    const auto& [tokens, stands_for] = request.draft_prompt;
    if (tokens.empty() || !limits_.knows(tokens) || stands_for < 0 ||
        stands_for > length_of(request.prompt)) {
      throw std::invalid_argument("a draft with another vocabulary needs a prompt of its own");
    }
    return std::make_unique<CrossVocabularyDrafter>(*model_, limits_, target_, draft_, request,
                                                    make_sampler());
  }
  void clear_cache() override { model_->clear_cache(); }
  [[nodiscard]] double parameters() const override { return limits_.parameters; }

private:
  ModelLimits limits_;
  std::unique_ptr<Draft> model_;
  PieceIndex target_;
  PieceIndex draft_;
};

} // namespace

std::unique_ptr<Draft> make_cross_vocabulary_draft(Model& model,
                                                   const VocabularyPair& vocabularies) {
  return std::make_unique<CrossVocabularyDraft>(model, vocabularies);
}

} // namespace ssd
