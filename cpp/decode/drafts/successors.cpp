// A table of each token's likeliest successors, as an instant draft. It recycles the stepped
// draft's guesses, also those on branches that the text never took, and outlasts a reply (Luo et
// al., arXiv 2408.08696).
#include <algorithm>
#include <array>
#include <cmath>

#include "decode/drafts/kinds.h"

namespace ssd {
namespace {

// Its signals are the log-odds of its pick's share, and the length of the context less one. The
// weights are from benchmarks/replay.
constexpr DraftKind kSuccessorKind{.name = "successors",
                                   .origin = Origin::Lookup,
                                   .weights = {-1.6, 0.65, 0.5, 0},
                                   .stiffness = {4, 8, 12, 1}};

constexpr int kLongestContext = 3;
constexpr int kSuccessors = 4;
constexpr int kRowBits = 16;
constexpr float kRowDecay = 0.6F;   // of a row's weights, each time that it learns
constexpr float kTextWeight = 1.5F; // of a token of the text, where a whole guess weighs one
constexpr double kUnseenWeight = 0.2;

// What followed one context. Another with the same hash replaces it.
struct Row {
  struct Successor {
    Token token = 0;
    float weight = 0;
  };
  std::uint64_t context = 0;
  float total = 0;
  std::array<Successor, kSuccessors> successors{}; // the heaviest first

  void fade() {
    total *= kRowDecay;
    for (Successor& successor : successors) {
      successor.weight *= kRowDecay;
    }
  }

  void add(Token token, float weight) {
    total += weight;
    if (auto* const known = std::ranges::find(successors, token, &Successor::token);
        known != successors.end()) {
      known->weight += weight;
    } else if (weight > successors.back().weight) {
      successors.back() = {.token = token, .weight = weight};
    }
    std::ranges::sort(successors, std::greater(), &Successor::weight);
  }
};

class Table {
public:
  void learn(Tokens context, const Distribution& next, float weight) {
    rows_.resize(1 << kRowBits);
    for (int length = 1; length <= std::min(kLongestContext, length_of(context)); ++length) {
      const std::uint64_t hash = hash_of(context.last(length));
      Row& row = rows_[hash >> (64 - kRowBits)];
      row = row.context == hash ? row : Row{.context = hash};
      row.fade();
      for (const auto& [token, probability] : next) {
        row.add(token, weight * static_cast<float>(probability));
      }
    }
  }

  // From the longest context that it knows.
  [[nodiscard]] std::optional<Guess> guess(Tokens context) const {
    for (int length = std::min(kLongestContext, length_of(context)); length > 0; --length) {
      const std::uint64_t hash = hash_of(context.last(length));
      if (!rows_.empty() && rows_[hash >> (64 - kRowBits)].context == hash) {
        return guess_from(rows_[hash >> (64 - kRowBits)], length);
      }
    }
    return std::nullopt;
  }

private:
  static Guess guess_from(const Row& row, int length) {
    const double best = row.successors.front().weight;
    const double share = best / (row.total + kUnseenWeight);
    Guess guess{.ranked = {},
                .signals = {std::log(share / (1 - share)), length - 1.0},
                .support = share,
                .kind = &kSuccessorKind};
    for (const auto& [token, weight] : row.successors) {
      if (weight > 0) {
        guess.ranked.push_back({.token = token, .score = std::log(weight)});
      }
    }
    return guess;
  }

  std::vector<Row> rows_;
};

class SuccessorDrafter final : public Drafter {
public:
  SuccessorDrafter(Table& table, int prompt_length) : table_(table), learnt_(prompt_length) {}

  Guesses guess(Tokens text, std::span<const Path> paths, const Interrupt& /*interrupt*/) override {
    for (; learnt_ < length_of(text); ++learnt_) {
      table_.learn(text.first(learnt_), {{text[learnt_], 1}}, kTextWeight);
    }
    Guesses guesses;
    for (const Path& path : paths) {
      guesses.push_back(table_.guess(context_of(text, path)));
    }
    return guesses;
  }

  void recycle(Tokens text, Tokens path, const Guess& guess) override {
    Distribution next;
    for (const Candidate& candidate : guess.ranked) {
      next.push_back({candidate.token, std::exp(candidate.score - guess.ranked.front().score)});
    }
    if (guess.drawn_from.empty() && normalize(next)) {
      next.resize(std::min(length_of(next), kSuccessors));
      table_.learn(context_of(text, path), next, 1);
    }
  }

private:
  static std::vector<Token> context_of(Tokens text, Tokens path) {
    return joined(text.last(std::min(length_of(text), kLongestContext)), path);
  }

  Table& table_;
  int learnt_; // of the text; the prompt is left to the lookup
};

class Successors final : public Draft {
public:
  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& /*make_sampler*/,
                                 int /*slot*/) override {
    return request.speculation.lookup
               ? std::make_unique<SuccessorDrafter>(table_, length_of(request.prompt))
               : nullptr;
  }
  void clear_cache() override { table_ = {}; }

private:
  Table table_;
};

} // namespace

std::unique_ptr<Draft> make_successors() { return std::make_unique<Successors>(); }

} // namespace ssd
