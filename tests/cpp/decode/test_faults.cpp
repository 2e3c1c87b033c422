#include <cstdlib>
#include <future>
#include <new>

#include "check.h"
#include "decode/fixture.h"
#include "runtime/reply_thread.h"
#include "runtime/request_queue.h"
#include "runtime/watchdog.h"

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

using namespace std::chrono_literals;

TEST(any_allocation_may_fail) {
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

      allocations_left = 1 + failed + survived;
      std::vector<Token> tokens;
      const bool threw = throws<std::bad_alloc>([&] { tokens = fixture.run(request).tokens; });
      reached = allocations_left.exchange(0) <= 0;
      ++(threw ? failed : survived);
      CHECK(threw || tokens == whole);
      CHECK(fixture.run(request).tokens == whole);
      CHECK(fixture.run(request_for(earlier, 2, mode)).tokens ==
            expected_reply(target, earlier, 2, 0, 0));
    }
    CHECK(failed > 100 && survived > (mode == Mode::Sd ? 10 : 0));
  }
}

// A draft whose third pass lasts until `release` is set, or on the CPU until it is interrupted.
struct StallingFixture {
  explicit StallingFixture(bool on_a_device)
      : watchdog(std::make_unique<Watchdog>(draft, on_a_device, 0.3)),
        decoder(target, watchdog.get(), letters, clock) {
    draft->stalls = [on_a_device, released = release.get_future().share()](
                        int pass, const Interrupt& interrupt) {
      return pass == 2 && (on_a_device || !interrupt()) &&
             released.wait_for(1ms) == std::future_status::timeout;
    };
  }

  std::string draft_failure_in(Mode mode) {
    const Fixture::Run run = Fixture::run_on(decoder, request_for(kPrompt, 60, mode), 0, 0, kNever);
    CHECK(run.tokens == expected_reply({}, kPrompt, 60, 0, 0));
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

TEST(the_target_finishes_alone_when_the_draft_stalls_on_the_cpu) {
  StallingFixture fixture(false);
  CHECK(fixture.draft_failure_in(Mode::Sd).starts_with("it stalled"));
  CHECK(fixture.draft->interrupted_passes == 1);
}

TEST(it_does_when_a_device_hangs_and_takes_the_draft_back_afterwards) {
  for (const Mode mode : {Mode::Sd, Mode::Ssd}) {
    StallingFixture fixture(true);
    std::string failure;
    while ((failure = fixture.draft_failure_in(mode)).empty()) { // until the third pass is reached
    }
    CHECK(failure.starts_with("it stalled"));
    CHECK(fixture.draft_failure_in(Mode::Sd) == "it is still stalled");
    fixture.release.set_value();
    while (!fixture.draft_failure_in(Mode::Sd).empty()) {
    }
    CHECK(fixture.draft->passes > 3);
  }
}

TEST(a_device_that_never_answers_does_not_hold_up_closing) {
  StallingFixture fixture(true);
  CHECK(!fixture.draft_failure_in(Mode::Sd).empty());
  const std::weak_ptr<Model> draft = std::exchange(fixture.draft, nullptr);
  fixture.watchdog.reset();
  CHECK(!draft.expired());
  fixture.release.set_value();
  while (!draft.expired()) {
    std::this_thread::sleep_for(1ms);
  }
}

struct Tally {
  std::int64_t rounds = 0;
  int cancelled = 0;
  int finished = 0;
};

// Asks for replies, and cancels or drops most of them at a random moment.
Tally be_a_caller(Fixture& fixture, RequestQueue& turns, unsigned seed, int rounds) {
  std::mt19937 random(seed);
  Tally tally;
  std::vector<Token> prompt = kPrompt;
  for (; tally.rounds < rounds; ++seed) {
    const Mode mode = kModes.at(std::min<std::size_t>(random() % 6, 2) + random() % 2);
    Request request = request_for(prompt, 30, mode);
    request.speculation = random_options(mode, random);
    request.threads.draft_reads_early = random() % 2 == 0;
    ReplyThread generation(
        [&](const ChunkSink& sink, const Interrupt& cancelled) {
          const RequestQueue::Ticket ticket(turns);
          Samplers samplers{scripted_sampler(0.8, seed), scripted_sampler(0.8, seed)};
          return ticket.await(cancelled) ? fixture.decoder.run(request, samplers, sink, cancelled)
                                         : Summary();
        },
        [] { return false; });

    std::vector<Token> tokens;
    const auto read_until = [&](std::size_t count) {
      while (tokens.size() < count && !generation.summary()) {
        generation.await_output(1s);
        for (const OutputToken& pick : generation.next().value_or(Chunk()).tokens) {
          tokens.push_back(pick.token);
        }
      }
    };
    read_until(random() % 36);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 300));
    if (random() % 8 == 0) {
      continue;
    }
    generation.cancel();
    read_until(100);
    const Summary summary = generation.summary().value_or(Summary());
    CHECK(tokens == expected_reply({}, prompt, length_of(tokens), 0.8, seed));
    CHECK(summary.draft_failure.empty());
    CHECK((summary.finish == Finish::Length) == (tokens.size() == 30));
    tally.rounds += summary.rounds;
    ++(summary.finish == Finish::Length ? tally.finished : tally.cancelled);
    prompt = joined(prompt, tokens);
    prompt.resize(1 + random() % prompt.size());
  }
  return tally;
}

TEST(ten_thousand_randomly_timed_rounds_with_cancellations) {
  Fixture fixture({.most_delay_us = 300, .delay_seed = 1, .prefix_cache = 100},
                  {.parameters = 0.1,
                   .disagreement = 1,
                   .most_delay_us = 80,
                   .delay_seed = 2,
                   .prefix_cache = 100},
                  Time::Real);
  RequestQueue turns;
  const auto caller = [&](unsigned seed) {
    return std::async(std::launch::async, be_a_caller, std::ref(fixture), std::ref(turns), seed,
                      5000);
  };
  for (std::future<Tally>& each : std::array{caller(0), caller(1U << 20)}) {
    const Tally tally = each.get();
    CHECK(tally.cancelled > 20 && tally.finished > 20);
  }
  CHECK(fixture.target.interrupted_passes > 0 && fixture.draft.interrupted_passes > 0);
  fixture.decoder.reset();
  CHECK(fixture.target.used_cells() == 0 && fixture.draft.used_cells() == 0);
}

} // namespace
} // namespace ssd::test
