#include "decode/drafts/translator.h"

#include <cmath>
#include <limits>

#include "decode/drafts/draft.h"
#include "decode/sampling/acceptance.h"

namespace ssd {
namespace {

// Its one signal is the log-odds of its confidence, as a draft model's is.
constexpr DraftKind kTranslatedKind{.name = "translated",
                                    .origin = Origin::Draft,
                                    .beside_stepped = {0.43, 4.3, -0.49, 1.5, -0.16, 0},
                                    .alone = {}};

template <class Number> constexpr Number kImpossible = -std::numeric_limits<Number>::infinity();
constexpr int kMostLookaheads = 4; // for one guess
constexpr int kMostHealed = 4;     // of the draft's tokens, at the end of the text
// Off a logit, where the target would usually have made one token of this and the one before.
constexpr double kUnusualSplit = 4;

double log_sum(double a, double b) {
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

double log_total(std::span<const Candidate> candidates) {
  double total = kImpossible<double>;
  for (const Candidate& candidate : candidates) {
    total = log_sum(total, candidate.score);
  }
  return total;
}

// A token that is not listed is taken to be as likely as the last that is.
double logit_of(Token token, std::span<const Candidate> candidates) {
  const auto found = std::ranges::find(candidates, token, &Candidate::token);
  return found != candidates.end() ? found->score : candidates.back().score;
}

} // namespace

Translator::Translator(const PieceIndex& target, const PieceIndex& draft, Sampler sampler)
    : target_(target), draft_(draft), sampler_(std::move(sampler)),
      logits_(target.size(), kImpossible<float>) {}

Translator::Result Translator::translate(Tokens history, const Path& tail,
                                         const DraftLogits& known) {
  if (!known.contains(tail)) {
    return {.guess = std::nullopt, .needs = tail};
  }
  std::vector<Continuation> all = continuations(tail, known);
  add_first_tokens(all, history.back());

  for (int lookaheads = 0;; ++lookaheads) {
    std::optional<Guess> guess = sample(all, history);
    if (!guess) {
      return {};
    }
    const auto likeliest = std::ranges::max_element(all, {}, [&](const Continuation& each) {
      return each.token == guess->token() ? each.logit : kImpossible<double>;
    });
    if (!likeliest->open || lookaheads == kMostLookaheads) {
      return {.guess = std::move(guess), .needs = std::nullopt};
    }
    const auto next = known.find(likeliest->tail);
    if (next == known.end()) {
      return {.guess = std::move(guess), .needs = likeliest->tail};
    }
    const Continuation open = std::move(*likeliest);
    all.erase(likeliest);
    look_ahead(all, open, next->second);
  }
}

// The target's text may end inside one of the draft's tokens. So the rest of each longer candidate
// that fits at an earlier place is a continuation too. That is token healing.
std::vector<Translator::Continuation> Translator::continuations(const Path& tail,
                                                                const DraftLogits& known) const {
  std::vector<Continuation> all;
  std::string written; // after `start`
  // Added to a log-probability at `start`, it gives a logit on the scale of those at `tail`.
  double shift = log_total(known.at(tail));
  for (Path start = tail;; start.pop_back()) {
    if (const auto here = known.find(start); here != known.end()) {
      const double total = log_total(here->second);
      shift -= written.empty() ? 0 : logit_of(tail[start.size()], here->second) - total;
      for (const auto& [token, logit] : here->second) {
        const std::string& piece = draft_.piece(token);
        if (piece.starts_with(written) &&
            (piece.size() > written.size() || draft_.ends_turn(token))) {
          all.push_back({.tail = joined(start, {&token, 1}),
                         .bytes = piece.substr(written.size()),
                         .logit = logit - total + shift});
        }
      }
    }
    if (start.empty() || length_of(tail) - length_of(start) == kMostHealed) {
      return all;
    }
    written.insert(0, draft_.piece(start.back()));
  }
}

void Translator::add_first_tokens(std::vector<Continuation>& all, Token previous) const {
  const std::string& before = target_.piece(previous);
  std::vector<Continuation> spelt;
  for (Continuation& each : all) {
    if (set_first_token(each)) {
      const std::string& piece = target_.piece(each.token);
      const bool merges = !before.empty() && !piece.empty() && target_.find(before + piece);
      each.logit -= merges ? kUnusualSplit : 0;
      spelt.push_back(std::move(each));
    }
  }
  all = std::move(spelt);
}

// Shares out an open continuation's probability by what the draft would write after it.
void Translator::look_ahead(std::vector<Continuation>& all, const Continuation& open,
                            std::span<const Candidate> next) const {
  const double total = log_total(next);
  for (const auto& [token, logit] : next) {
    const std::string& more = draft_.piece(token);
    Continuation longer{.tail = joined(open.tail, {&token, 1}),
                        .bytes = open.bytes + more,
                        .logit = open.logit + logit - total,
                        .token = open.token};
    if (!more.empty() && target_.begins_a_piece(open.bytes + more.front())) {
      set_first_token(longer);
    }
    all.push_back(std::move(longer));
  }
}

// False if the target has no token for it.
bool Translator::set_first_token(Continuation& continuation) const {
  const std::string& bytes = continuation.bytes;
  std::optional<Token> first = bytes.empty() ? target_.end_of_turn() : target_.find(bytes);
  if (!first && !bytes.empty()) {
    const Path tokens = target_.tokenize(bytes);
    first = tokens.empty() ? std::nullopt : std::optional(tokens.front());
  }
  continuation.token = first.value_or(continuation.token);
  continuation.open = !bytes.empty() && target_.begins_a_longer_piece(bytes);
  return first.has_value();
}

std::optional<Guess> Translator::sample(std::span<const Continuation> all, Tokens history) {
  if (all.empty()) {
    return std::nullopt;
  }
  for (const Continuation& each : all) {
    logits_[each.token] = static_cast<float>(log_sum(logits_[each.token], each.logit));
  }
  std::optional<Guess> guess = guess_or_end_branch(
      kTranslatedKind, [&] { return guess_with_shared_noise(sampler_, logits_, history); });
  for (const Continuation& each : all) {
    logits_[each.token] = kImpossible<float>;
  }
  return guess;
}

} // namespace ssd
