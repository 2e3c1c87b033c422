// Prompt lookup, an instant draft: it guesses what followed the same tokens earlier in the text.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "decode/drafts/kinds.h"

namespace ssd {
namespace {

// Its signals are the logarithm of the longest match's length, and that length.
constexpr DraftKind kLookupKind{.name = "lookup",
                                .origin = Origin::Lookup,
                                .beside_stepped = {-0.13, 0.12, 0.30, -0.27, 0.89, -0.26},
                                .alone = {2.10, -1.49, 3.12, -0.03, 2.98, 2.59}};

constexpr int kLongestMatch = 32;
constexpr int kMostVisits = 16; // along each hash chain
constexpr int kHashBits = 16;
constexpr int kRankedMatches = 6;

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

// Each match votes with twice the weight of one that is a token shorter, and the later of two equal
// ones with a little more.
Guess guess_from(std::span<const Match> matches) {
  constexpr double kFading = 0.95;
  Distribution votes;
  for (double recency = 1; const Match& match : matches) {
    votes.push_back({.token = match.next, .probability = std::ldexp(recency, match.length)});
    recency *= kFading;
  }
  const int longest = std::ranges::max(matches, {}, &Match::length).length;
  return {.ranked = count_votes(votes, kRankedMatches),
          .signals = {std::log(longest), 4.0 * longest / kLongestMatch},
          .kind = &kLookupKind};
}

class LookupDrafter final : public InstantDrafter {
public:
  std::optional<Guess> guess(Tokens text, Tokens path) override {
    const std::vector<Match> matches = find(text, path);
    return matches.empty() ? std::nullopt : std::optional(guess_from(matches));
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

} // namespace

std::unique_ptr<Draft> make_lookup() { return std::make_unique<StatelessDraft<LookupDrafter>>(); }

} // namespace ssd
