// Prompt lookup, an instant draft: it guesses what followed the same tokens earlier in the text.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "decode/drafts/kinds.h"

namespace ssd {
namespace {

// Its signals are the logarithm of the match's length, and the share of matches that agree. The
// weights are from benchmarks/replay.
constexpr DraftKind kLookupKind{.name = "lookup",
                                .origin = Origin::Lookup,
                                .weights = {-3.0, 1.1, 2.3, 0},
                                .stiffness = {12, 12, 12, 1}};

constexpr int kLongestMatch = 32;
constexpr int kMostVisits = 16; // along each hash chain
constexpr int kHashBits = 16;

int common_suffix(Tokens a, Tokens b) {
  const int most = std::min({length_of(a), length_of(b), kLongestMatch});
  int length = 0;
  while (length < most && a[a.size() - 1 - length] == b[b.size() - 1 - length]) {
    ++length;
  }
  return length;
}

std::size_t slot_of(Tokens run) { return hash_of(run) >> (64 - kHashBits); }

// Hash chains over the text's n-grams of one length, so that a search costs the same in any text.
// An n-gram is known by the position that follows it.
struct NgramIndex {
  int length;
  std::vector<int> latest;  // by hash; zero for none
  std::vector<int> earlier; // by position: the previous one with the same hash

  void extend(Tokens text) {
    latest.resize(1 << kHashBits);
    earlier.resize(std::max(length, length_of(earlier)));
    for (int next = length_of(earlier); next < length_of(text); ++next) {
      earlier.push_back(std::exchange(latest[slot_of(text.first(next).last(length))], next));
    }
  }
};

struct Match {
  int length;
  Token next;
};

// The longest match wins, and of equals the first. Each match votes with twice the weight of one
// that is a token shorter.
Guess guess_from(std::span<const Match> matches) {
  const Match best = std::ranges::max(matches, {}, &Match::length);
  double votes = 0;
  double in_favour = 0;
  for (const Match& match : matches) {
    votes += std::ldexp(1, match.length);
    in_favour += match.next == best.next ? std::ldexp(1, match.length) : 0;
  }
  const double share = in_favour / votes;
  return {.ranked = {{.token = best.next, .score = 0}},
          .signals = {std::log(best.length), share},
          .support = std::log1p(best.length) * share,
          .kind = &kLookupKind};
}

class LookupDrafter final : public Drafter {
public:
  Guesses guess(Tokens text, std::span<const Path> paths, const Interrupt& /*interrupt*/) override {
    Guesses guesses;
    for (const Path& path : paths) {
      const std::vector<Match> matches = find(text, path);
      guesses.push_back(matches.empty() ? std::nullopt : std::optional(guess_from(matches)));
    }
    return guesses;
  }

private:
  // Earlier places in `text` that end as `text` and `path` do. Of equal ones, the latest is first.
  std::vector<Match> find(Tokens text, Tokens path) {
    const std::vector<Token> ending =
        joined(text.last(std::min(length_of(text), kLongestMatch)), path);
    std::vector<Match> matches;
    int already_found = kLongestMatch + 1; // matches this long came from an earlier index
    for (NgramIndex& index : indexes_) {
      if (index.length > length_of(ending)) {
        continue;
      }
      index.extend(text);
      int next = index.latest[slot_of(Tokens(ending).last(index.length))];
      for (int visits = 0; next > 0 && visits < kMostVisits; ++visits, next = index.earlier[next]) {
        const int length = common_suffix(text.first(next), ending);
        if (length >= index.length && length < already_found) {
          matches.push_back({.length = length, .next = text[next]});
        }
      }
      already_found = index.length;
    }
    return matches;
  }

  std::array<NgramIndex, 4> indexes_{{{8, {}, {}}, {4, {}, {}}, {2, {}, {}}, {1, {}, {}}}};
};

class Lookup final : public Draft {
public:
  std::unique_ptr<Drafter> start(const Request& request, const SamplerFactory& /*make_sampler*/,
                                 int /*slot*/) override {
    return request.speculation.lookup ? std::make_unique<LookupDrafter>() : nullptr;
  }
};

} // namespace

std::unique_ptr<Draft> make_lookup() { return std::make_unique<Lookup>(); }

} // namespace ssd
