#include <doctest/doctest.h>

#include "decode/drafts/learning/datastore.h"
#include "decode/drafts/shortlist.h"
#include "decode/fixture.h"
#include "decode/sampling/likeliest.h"

namespace ssd::test {
namespace {

constexpr int kVocabulary = 24;

struct Listener {
  explicit Listener(Draft& draft) : drafter(draft.start(request, {}, 0)) {}

  // The target likes `best` in that order, and `state` tilts its other logits.
  void show(const Path& history, const Path& best, float state = 0,
            bool is_rejected = false) const {
    std::vector<float> logits(kVocabulary);
    for (Token token = 0; token < kVocabulary; ++token) {
      logits[token] = state * static_cast<float>(token % 2);
    }
    for (float logit = 14; const Token token : best) {
      logits[token] = logit--;
    }
    const std::vector<Candidate> likeliest = likeliest_tokens(logits, length_of(best));
    drafter->observe(
        {.history = history, .logits = logits, .likeliest = likeliest, .is_rejected = is_rejected});
  }

  [[nodiscard]] Path ranked(const Path& text, const Path& path = {}) const {
    Path tokens;
    if (const auto guess = dynamic_cast<InstantDrafter&>(*drafter).guess(text, path)) {
      std::ranges::transform(guess->ranked, std::back_inserter(tokens), &Candidate::token);
    }
    return tokens;
  }

  Request request;
  std::unique_ptr<Drafter> drafter;
};

TEST_CASE("the likeliest tokens are those of a full sort and none that is not finite") {
  std::vector<float> logits(1000);
  for (Token token = 0; token < length_of(logits); ++token) {
    logits[token] = static_cast<float>(gumbel_noise(1, 2, token));
  }
  std::vector<float> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  logits.insert(logits.end(), {NAN, INFINITY, -INFINITY});
  const std::vector<Candidate> best = likeliest_tokens(logits, 32);
  REQUIRE(std::ranges::equal(best, std::span(sorted).first(32), {}, &Candidate::score));
  REQUIRE(logits[best.back().token] == best.back().score);
  REQUIRE(likeliest_tokens(std::span<const float>(logits).last(4), 32).size() == 1);
}

TEST_CASE("the runners up are offered only right after their position") {
  const Listener listener(*make_runners_up());
  listener.show({1, 2}, {5, 6, 7});
  listener.show({1, 2, 9}, {10, 11}, 0, true);
  REQUIRE(listener.ranked({1, 2, 6}) == Path{5, 7});
  REQUIRE(listener.ranked({1, 2, 6}, {5}).empty());
  REQUIRE(listener.ranked({1, 2, 6, 5}).empty());
}

TEST_CASE("a rejected branch says what follows the token that replaced it") {
  const Listener listener(*make_rejected_branches());
  listener.show({1, 2}, {5, 6, 7});
  listener.show({1, 2, 7}, {12}, 0, true);
  listener.show({1, 2, 6}, {10, 11}, 0, true);
  listener.show({1, 2, 6, 10}, {13}, 0, true);
  REQUIRE(listener.ranked({1, 2, 5}) == Path{10, 11});
  REQUIRE(listener.ranked({1, 2, 5}, {10}) == Path{13});
  REQUIRE(listener.ranked({1, 2, 5}, {11}).empty());
  listener.show({1, 2, 5}, {10});
  REQUIRE(listener.ranked({1, 2, 5, 10}).empty());
}

TEST_CASE("neighbours from earlier replies count by their suffix and by the target's state") {
  const std::unique_ptr<Draft> draft = make_neighbours({}, nullptr);
  const auto reply = [&](Token first, float state, Token last) {
    const Listener listener(*draft);
    listener.show({first}, {4}, state);
    listener.show({first, 4}, {last});
  };
  reply(1, 5, 10);
  reply(2, -5, 11);
  const Listener listener(*draft);
  REQUIRE(listener.ranked({1}, {4}) == Path{10, 11});
  REQUIRE(listener.ranked({2}, {4}) == Path{11, 10});
  listener.show({3}, {4}, 4);
  REQUIRE(listener.ranked({3, 4}) == Path{10, 11});
  listener.show({3}, {4}, -4);
  REQUIRE(listener.ranked({3, 4}) == Path{11, 10});
  draft->clear_cache();
  REQUIRE(Listener(*draft).ranked({1}, {4}).empty());
}

TEST_CASE("a datastore finds a long suffix behind many short ones until it is replaced") {
  const Path text{1, 2, 3, 4, 5, 6, 7, 8, 9};
  const std::vector<Candidate> next{{.token = 7, .score = 0}};
  Datastore store;
  store.add(example_of(text, {}, next));
  const Example other = example_of(Path{20, 9}, {}, next);
  for (int added = 1; added < Datastore::kCapacity; ++added) {
    store.add(other);
  }
  const auto longest = [&] { return store.neighbours(context_of(text), 4).at(0).suffix; };
  REQUIRE(longest() >= 8);
  REQUIRE(store.neighbours(context_of(text), 4).size() == 4);
  store.add(other);
  REQUIRE(longest() == 1);
}

TEST_CASE("what is learnt speeds a reply up and leaves its text alone") {
  for (const double temperature : {0.0, 0.8}) {
    Fixture fixture({}, std::nullopt);
    const Request request = request_for(kPrompt, 200, Mode::Auto);
    const Fixture::Run first = fixture.run(request, temperature, 1);
    const Fixture::Run again = fixture.run(request, temperature, 1);
    REQUIRE(again.tokens == first.tokens);
    REQUIRE(again.seconds() * 1.5 < first.seconds());
  }
}

TEST_CASE("the shortlist follows the target and gives way while it misses") {
  ScriptedModel model({.vocabulary = 100000});
  Shortlist shortlist(model);
  const auto lists = [&](Token token) {
    shortlist.apply();
    return std::ranges::count(model.shortlist, token) == 1;
  };
  const auto show = [&](Token best, Token second) {
    const std::array likeliest{Candidate{best, 1}, Candidate{second, 0}};
    shortlist.observe({.history = {}, .logits = {}, .likeliest = likeliest});
  };
  shortlist.add_prompt(Path{50000});
  REQUIRE(!lists(0));
  show(3, 60000);
  show(3, 100001);
  REQUIRE((lists(0) && lists(50000) && lists(60000) && !lists(70000) && !lists(100001)));

  for (Token token = 20000; token < 30000; ++token) {
    show(token, 3);
  }
  REQUIRE(!lists(0));
  for (int i = 0; i < 200; ++i) {
    show(29999, 3);
  }
  REQUIRE((lists(0) && lists(29999) && !lists(50000)));
  REQUIRE(model.shortlist.size() == kLongestShortlist);
}

} // namespace
} // namespace ssd::test
