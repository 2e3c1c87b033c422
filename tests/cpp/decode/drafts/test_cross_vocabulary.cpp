#include <doctest/doctest.h>

#include <stdexcept>

#include "decode/drafts/alignment.h"
#include "decode/fixture.h"

namespace ssd::test {
namespace {

// Token 0 is a control token. A text is cut into the longest pieces that fit.
class Pieces final : public Vocabulary {
public:
  explicit Pieces(std::vector<std::string> pieces, bool adds_space = false)
      : pieces_(std::move(pieces)), adds_space_(adds_space) {
    pieces_.insert(pieces_.begin(), "");
  }

  mutable std::atomic<std::size_t> longest_text = 0;

  [[nodiscard]] int size() const override { return length_of(pieces_); }
  [[nodiscard]] bool ends_turn(Token /*token*/) const override { return false; }
  [[nodiscard]] std::string piece(Token token) const override { return pieces_.at(token); }
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text) const override {
    longest_text = std::max(longest_text.load(), text.size());
    if (!text.empty() && continues_a_character(text.front())) {
      throw std::invalid_argument("not UTF-8");
    }
    return cut(std::string(adds_space_ ? " " : "").append(text));
  }

  [[nodiscard]] std::vector<Token> cut(std::string_view text) const {
    std::vector<Token> tokens;
    while (!text.empty()) {
      const auto longest = std::ranges::max_element(pieces_, {}, [&](const std::string& piece) {
        return text.starts_with(piece) ? piece.size() : 0;
      });
      tokens.push_back(static_cast<Token>(longest - pieces_.begin()));
      text.remove_prefix(std::max<std::size_t>(1, longest->size()));
    }
    return tokens;
  }

private:
  std::vector<std::string> pieces_;
  bool adds_space_;
};

const std::vector<std::string> kWords{" the", " theory", " ",  ".\n", "\n  ", "12",
                                      "345",  "é",       "海", "🌊",  " of",  "ing"};

std::string random_passage(int words, std::mt19937& random) {
  std::string passage;
  for (int word = 0; word < words; ++word) {
    passage += kWords[random() % kWords.size()];
  }
  return passage;
}

// Each byte, and runs of bytes that ignore the bounds of words and characters.
std::vector<std::string> random_pieces(const std::string& passage, int runs, std::mt19937& random) {
  std::set<std::string> pieces{"\n", " "};
  for (const char byte : passage) {
    pieces.insert({byte});
  }
  for (int run = 0; run < runs; ++run) {
    const std::string piece = passage.substr(random() % passage.size(), 2 + random() % 4);
    if (piece.front() != '\n') { // as in SentencePiece
      pieces.insert(piece);
    }
  }
  std::vector<std::string> shuffled(pieces.begin(), pieces.end());
  std::ranges::shuffle(shuffled, random);
  return shuffled;
}

// A model that recites `passage` after a control token, and is lost anywhere off its own tokens.
void recite(ScriptedModel& model, const Pieces& vocabulary, const std::string& passage,
            float confidence) {
  model.logits_after = [&model, confidence,
                        known = joined(Path{0}, vocabulary.cut(passage))](Tokens text) {
    std::vector<float> logits = scripted_logits(model.script, text);
    if (common_prefix(text, known) == length_of(text) && text.size() < known.size()) {
      logits[known[text.size()]] += confidence;
    }
    return logits;
  };
}

struct Pair {
  Pair(unsigned seed, Time time, int draft_context = 4000)
      : random(seed), passage(random_passage(150, random)),
        target_pieces(random_pieces(passage, static_cast<int>(random() % 60), random)),
        draft_pieces(random_pieces(passage, static_cast<int>(random() % 60), random),
                     seed % 2 == 0),
        target({.vocabulary = target_pieces.size(), .most_delay_us = 500, .delay_seed = seed},
               time == Time::Scripted ? &clock : nullptr),
        draft({.vocabulary = draft_pieces.size(),
               .context = draft_context,
               .parameters = 0.01,
               .pass_ms = 0.2,
               .token_ms = 0.01,
               .most_delay_us = 100,
               .delay_seed = ~seed,
               .recurrent = seed % 4 == 3},
              time == Time::Scripted ? &clock : nullptr),
        decoder(target, make_drafts(target, &draft, {{target_pieces, draft_pieces}}), target_pieces,
                time == Time::Scripted ? clock : real_clock) {}

  Fixture::Run run(Request request, double temperature = 0) {
    request.draft_prompt = {.tokens = {0}, .stands_for = 1};
    return Fixture::run_on(decoder, request, temperature, 5, kNever);
  }

  std::mt19937 random;
  std::string passage;
  Pieces target_pieces;
  Pieces draft_pieces;
  ScriptedClock clock;
  Clock real_clock;
  ScriptedModel target;
  ScriptedModel draft;
  Decoder decoder;
};

Request chains(int max_tokens) {
  Request request = request_for({0}, max_tokens, Mode::Sd);
  request.speculation.tree_width = 1;
  request.speculation.lookahead = 4;
  request.speculation.lookup = false;
  return request;
}

TEST_CASE("any run of bytes is tokenized as it is") {
  for (const bool adds_space : {false, true}) {
    const Pieces pieces({" ", "\n", "a", " a", "\xE6", "\xB5", "\xB7", "\xB5\xB7"}, adds_space);
    const PieceIndex index(pieces);
    CHECK(index.tokenize("a a") == Path{3, 4});
    CHECK(index.tokenize(" a") == Path{4});
    CHECK(index.tokenize("\n") == Path{2});
    CHECK(index.tokenize("a\xE6\xB5") == Path{3, 5, 6});
    CHECK(index.tokenize("\xB5\xB7 a") == Path{8, 4});
    CHECK(index.tokenize("a?a") == Path{3, 3});
    CHECK(index.tokenize("").empty());
  }
}

TEST_CASE("alignment gives the draft its own tokens and reads no more as the text grows") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Pair pair(seed, Time::Scripted);
    const PieceIndex target(pair.target_pieces);
    const PieceIndex draft(pair.draft_pieces);
    const std::string passage = random_passage(2000, pair.random);
    const Path text = joined(Path{0, 0}, pair.target_pieces.cut(passage));
    Alignment alignment(target, draft, {.tokens = {0}, .stands_for = 1});
    for (std::size_t length = 1; length <= text.size(); ++length) {
      alignment.follow(Tokens(text).first(length));
    }
    CHECK(joined(alignment.settled(), alignment.tail()) ==
          joined(Path{0}, pair.draft_pieces.cut(passage)));
    CHECK(pair.draft_pieces.longest_text < 50);
  }
}

TEST_CASE("a draft that knows the text is accepted whatever its tokens") {
  Summary total;
  for (unsigned seed = 0; seed < 40; ++seed) {
    Pair pair(seed, Time::Scripted);
    recite(pair.target, pair.target_pieces, pair.passage, 100);
    recite(pair.draft, pair.draft_pieces, pair.passage, 100);
    const Fixture::Run run = pair.run(chains(80));
    REQUIRE(pair.passage.starts_with(run.text));
    REQUIRE(run.summary.draft_failure.empty());
    total.drafted_tokens += run.summary.drafted_tokens;
    total.accepted_tokens += run.summary.accepted_tokens;
  }
  CHECK(total.accepted_tokens > 40 * 55);
  // A token is healed only if the draft was asked at its start, which a round may skip.
  CHECK(total.accepted_tokens > total.drafted_tokens * 85 / 100);
}

TEST_CASE("a draft that numbers its tokens differently shares the noise") {
  const Pieces forwards({"a", "b", "c", "d", "e", "f", "g", "h"});
  const Pieces backwards({"h", "g", "f", "e", "d", "c", "b", "a"});
  ScriptedClock clock;
  ScriptedModel target({.vocabulary = 9}, &clock);
  ScriptedModel draft({.vocabulary = 9, .parameters = 0.1, .pass_ms = 0.1, .token_ms = 0}, &clock);
  target.logits_after = draft.logits_after = [](Tokens /*text*/) {
    return std::vector<float>{-100, 0, 0, 0, 0, 0, 0, 0, 0};
  };
  Decoder decoder(target, make_drafts(target, &draft, {{forwards, backwards}}), forwards, clock);
  Request request = chains(100);
  request.draft_prompt = {.tokens = {0, 0, 0}, .stands_for = 1};
  const Summary summary = Fixture::run_on(decoder, request, 1, 5, kNever).summary;
  CHECK(summary.drafted_tokens > 50);
  CHECK(summary.accepted_tokens == summary.drafted_tokens);
}

TEST_CASE("an idle draft with another vocabulary is reviewed in one pass") {
  int right = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    Pair pair(seed, Time::Scripted);
    recite(pair.draft, pair.draft_pieces, pair.passage, 100);
    Request request = chains(80);
    request.draft_prompt = {.tokens = {0}, .stands_for = 1};
    const auto draft =
        make_cross_vocabulary_draft(pair.draft, {pair.target_pieces, pair.draft_pieces});
    const auto started = draft->start(request, [] { return scripted_sampler(0, 0); }, 0);
    auto& drafter = dynamic_cast<SteppedDrafter&>(*started);
    const Path whole = joined(Path{0}, pair.target_pieces.cut(pair.passage));
    const Tokens text = Tokens(whole).first(52);
    drafter.resume(text.first(39));
    drafter.read(text.first(39), kNever);
    pair.draft.passes = 0;
    const Guesses guesses = drafter.review(text, kReviewLength, kNever);
    REQUIRE(guesses.size() == 12);
    REQUIRE(pair.draft.passes == 1);
    for (std::size_t at = 40; const std::optional<Guess>& guess : guesses) {
      right += guess && guess->token() == text[at] ? 1 : 0;
      ++at;
    }
  }
  CHECK(right > 20 * 7); // its last twelve tokens may be fewer of the target's
}

void check_modes_agree(Time time, unsigned seeds) {
  Summary total;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    Pair pair(seed, time, seed % 5 == 0 ? 30 : 4000);
    recite(pair.target, pair.target_pieces, pair.passage, seed % 3 == 0 ? 14 : 100);
    recite(pair.draft, pair.draft_pieces, pair.passage, 10);
    std::vector<Token> prompt{0};
    for (const Mode mode : {Mode::Ssd, Mode::Sd, Mode::Auto}) {
      const double temperature = pair.random() % 2 == 0 ? 0 : 0.8;
      Request request = request_for(prompt, 40, mode);
      request.speculation = random_options(mode, pair.random);
      request.threads.draft_reads_early = pair.random() % 2 == 0;
      const Fixture::Run run = pair.run(request, temperature);
      REQUIRE(run.tokens == pair.run(request_for(prompt, 40, Mode::Ar), temperature).tokens);
      REQUIRE(run.summary.draft_failure.empty());
      total.cache_hits += run.summary.cache_hits;
      total.cache_misses += run.summary.cache_misses;
      prompt = joined(prompt, Tokens(run.tokens).first(pair.random() % 20));
    }
  }
  REQUIRE(total.cache_hits > 0);
  REQUIRE(total.cache_misses > 0);
}

TEST_CASE("another vocabulary changes no token in any mode") {
  check_modes_agree(Time::Scripted, 40 / kThinning);
}

TEST_CASE("nor does it when real threads race") { check_modes_agree(Time::Real, 15); }

} // namespace
} // namespace ssd::test
