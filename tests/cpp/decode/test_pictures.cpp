#include <doctest/doctest.h>

#include "decode/fixture.h"

namespace ssd::test {
namespace {

constexpr Token kMark = 7;

// It has one mark, and then one tile, whose rows each hold their own number.
std::shared_ptr<Picture> picture_of(int rows, int positions, bool is_causal, int& encodings) {
  auto picture = std::make_shared<Picture>(Picture{.tokens = {kMark}, .tiles = {}});
  std::vector<SharedState> states;
  for (int row = 0; row < rows; ++row) {
    picture->tokens.push_back(-1 - row);
    states.push_back(std::make_shared<HiddenState>(HiddenState{{static_cast<float>(row)}}));
  }
  picture->tiles.push_back({.begin = 1,
                            .rows = rows,
                            .is_causal = is_causal,
                            .positions = positions,
                            .rotary = [](int row, int first) { return Rotary{first, row, 0, 0}; },
                            .encode =
                                [states, &encodings](const Interrupt& interrupt) {
                                  ++encodings;
                                  return interrupt() ? std::vector<SharedState>() : states;
                                }});
  return picture;
}

struct TwoPictures {
  int encodings = 0;
  std::vector<PlacedPicture> pictures{{1, picture_of(4, 2, true, encodings)},
                                      {3, picture_of(3, 1, false, encodings)}};
  TargetText text{kPrompt, pictures, 10};

  Input completed(int position) {
    Input input{.token = 0, .position = position, .sequences = 1, .wants_logits = false};
    REQUIRE(text.complete(input, kNever));
    return input;
  }
};

TEST_CASE_FIXTURE(TwoPictures,
                  "pictures stand in their places, and leave the plain text as it is") {
  const std::vector<Token> plain = joined(kPrompt, std::array{9});
  const Tokens whole = text.of(plain);
  CHECK(Path(whole.begin(), whole.end()) ==
        Path{3, kMark, -1, -2, -3, -4, 1, 4, kMark, -1, -2, -3, 1, 5, 9});
  std::vector<int> lengths;
  for (int end = 1; end <= length_of(whole); ++end) {
    lengths.push_back(length_of(text.plain_before(plain, end).value_or(Tokens())));
  }
  CHECK(lengths == std::vector{1, 0, 0, 0, 0, 0, 2, 3, 0, 0, 0, 0, 4, 5, 6});
}

TEST_CASE_FIXTURE(TwoPictures, "a pass holds tokens or rows, and all rows that see each other") {
  CHECK(text.end_of_pass(0, 100) == 2);
  CHECK(text.end_of_pass(2, 4) == 4);
  CHECK(text.end_of_pass(4, 100) == 6);
  CHECK(text.end_of_pass(9, 10) == 12);
  CHECK(text.end_of_pass(12, 100) == 100);
}

TEST_CASE_FIXTURE(TwoPictures, "a tile is encoded once, and later text follows its positions") {
  CHECK(completed(1).rotary == std::nullopt);
  for (int row = 0; row < 4; ++row) {
    CHECK(completed(2 + row).state->values.front() == static_cast<float>(row));
  }
  CHECK(encodings == 1);
  CHECK(completed(6).rotary == rotary_of(4));
  CHECK(completed(10).rotary == Rotary{7, 1, 0, 0});
  CHECK(!completed(10).is_causal);
  CHECK(completed(12).rotary == rotary_of(8));
}

TEST_CASE_FIXTURE(TwoPictures, "an interrupted tile is encoded again") {
  Input input{.token = -1, .position = 2, .sequences = 1, .wants_logits = false};
  CHECK(!text.complete(input, [] { return true; }));
  CHECK(completed(2).state != nullptr);
  CHECK(encodings == 2);
}

TEST_CASE_FIXTURE(TwoPictures, "a picture that nothing follows, or that has no room, is refused") {
  Fixture fixture({.context = 14}, std::nullopt);
  Request request = request_for(kPrompt, 1, Mode::Ar);
  request.pictures = pictures;
  CHECK_THROWS_AS(fixture.run(request), std::invalid_argument);
  request.pictures = {{length_of(kPrompt), pictures.back().picture}};
  CHECK_THROWS_AS(fixture.run(request), std::invalid_argument);
}

} // namespace
} // namespace ssd::test
