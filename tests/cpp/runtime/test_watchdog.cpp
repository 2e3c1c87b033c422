#include <doctest/doctest.h>

#include <future>

#include "decode/fixture.h"
#include "runtime/watchdog.h"

namespace ssd::test {
namespace {

using namespace std::chrono_literals;

// A draft whose third pass lasts until `release` is set, or on the CPU until it is interrupted.
struct StallingFixture {
  explicit StallingFixture(bool on_a_device)
      : watchdog(std::make_unique<Watchdog>(draft, on_a_device, 0.3)),
        decoder(target, make_drafts(target, watchdog.get()), letters, clock) {
    draft->stalls = [on_a_device, released = release.get_future().share()](
                        int pass, const Interrupt& interrupt) {
      return pass == 2 && (on_a_device || !interrupt()) &&
             released.wait_for(1ms) == std::future_status::timeout;
    };
  }

  std::string draft_failure_in(Mode mode) {
    Request request = request_for(kPrompt, 60, mode);
    request.speculation.lookup = false; // or a repeated reply would need no draft
    const Fixture::Run run = Fixture::run_on(decoder, request, 0, 0, kNever);
    REQUIRE(run.tokens == expected_reply({}, kPrompt, 60, 0, 0));
    return run.summary.draft_failure;
  }

  Clock clock;
  Letters letters;
  ScriptedModel target{{}};
  std::shared_ptr<ScriptedModel> draft = std::make_shared<ScriptedModel>(kQuickDraft);
  std::unique_ptr<Watchdog> watchdog;
  Decoder decoder;
  std::promise<void> release;
};

TEST_CASE("the target finishes alone when the draft stalls on the cpu") {
  StallingFixture fixture(false);
  REQUIRE(fixture.draft_failure_in(Mode::Sd).starts_with("it stalled"));
  REQUIRE(fixture.draft->interrupted_passes == 1);
}

TEST_CASE("it does when a device hangs and takes the draft back afterwards") {
  for (const Mode mode : {Mode::Sd, Mode::Ssd}) {
    StallingFixture fixture(true);
    std::string failure;
    while ((failure = fixture.draft_failure_in(mode)).empty()) { // until the third pass is reached
    }
    REQUIRE(failure.starts_with("it stalled"));
    REQUIRE(fixture.draft_failure_in(Mode::Sd) == "it is still stalled");
    fixture.release.set_value();
    while (!fixture.draft_failure_in(Mode::Sd).empty()) {
    }
    REQUIRE(fixture.draft->passes > 3);
  }
}

TEST_CASE("a device that never answers does not hold up closing") {
  StallingFixture fixture(true);
  REQUIRE(!fixture.draft_failure_in(Mode::Sd).empty());
  const std::weak_ptr<Model> draft = std::exchange(fixture.draft, nullptr);
  fixture.watchdog.reset();
  REQUIRE(!draft.expired());
  fixture.release.set_value();
  while (!draft.expired()) {
    std::this_thread::sleep_for(1ms);
  }
}

} // namespace
} // namespace ssd::test
