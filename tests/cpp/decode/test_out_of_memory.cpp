#include <doctest/doctest.h>

#include <cstdlib>
#include <new>

#include "decode/fixture.h"

namespace {

// The allocation that takes it from 1 to 0 fails.
std::atomic<std::int64_t> allocations_left{0};

} // namespace

// NOLINTBEGIN(misc-new-delete-overloads,readability-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(std::size_t size) {
  const bool fails =
      !ssd::test::InAModel::now && allocations_left > 0 && allocations_left.fetch_sub(1) == 1;
  void* memory = fails ? nullptr : std::malloc(std::max<std::size_t>(size, 1));
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
// NOLINTEND(misc-new-delete-overloads,readability-inconsistent-declaration-parameter-name)

namespace ssd::test {
namespace {

TEST_CASE("any allocation may fail") {
  const Script target{.period = 7, .prefix_cache = 60};
  const std::vector<Token> earlier(20, 9);
  const std::vector<Token> prompt = joined(Path(55, 2), kPrompt); // so that every record must grow
  const std::vector<Token> whole = expected_reply(target, prompt, 10, 0, 0);
  for (const Mode mode : {Mode::Sd, Mode::Ssd}) {
    int failed = 0;
    int survived = 0;
    for (bool reached = true; reached;) {
      Fixture fixture(target, {.disagreement = 0.5, .period = 7, .prefix_cache = 60}, Time::Real);
      Request request = request_for(prompt, 10, mode);
      request.speculation.lookahead = request.speculation.branches = 3;
      fixture.run(request_for(earlier, 2, Mode::Sd));

      allocations_left = 1 + kThinning * (failed + survived);
      std::vector<Token> tokens;
      bool threw = false;
      try {
        tokens = fixture.run(request).tokens;
      } catch (const std::bad_alloc&) {
        threw = true;
      }
      reached = allocations_left.exchange(0) <= 0;
      ++(threw ? failed : survived);
      REQUIRE((threw || tokens == whole));
      REQUIRE(fixture.run(request).tokens == whole);
      REQUIRE(fixture.run(request_for(earlier, 2, mode)).tokens ==
              expected_reply(target, earlier, 2, 0, 0));
    }
    REQUIRE(failed > 100 / kThinning);
    REQUIRE(survived > (mode == Mode::Sd ? 10 / kThinning : 0));
  }
}

} // namespace
} // namespace ssd::test
