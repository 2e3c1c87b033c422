#include <doctest/doctest.h>

#include <future>

#include "decode/fixture.h"
#include "runtime/reply_thread.h"
#include "runtime/scheduler.h"

namespace ssd::test {
namespace {

using namespace std::chrono_literals;

struct Tally {
  std::int64_t rounds = 0;
  int cancelled = 0;
  int finished = 0;
};

// Asks for replies, and cancels or drops most of them at a random moment.
Tally be_a_caller(Scheduler& scheduler, unsigned seed, int rounds) {
  std::mt19937 random(seed);
  Tally tally;
  std::vector<Token> prompt = kPrompt;
  for (; tally.rounds < rounds; ++seed) {
    const Mode mode = kModes.at(std::min<std::size_t>(random() % 6, 2) + random() % 2);
    Request request = request_for(prompt, 30, mode);
    request.speculation = random_options(mode, random);
    request.threads.draft_reads_early = random() % 2 == 0;
    ReplyThread reply([&](const ChunkSink& sink, const Interrupt& cancelled,
                          const std::function<bool()>& paused) {
      const SamplerFactory make_sampler = [&] { return scripted_sampler(0.8, seed); };
      return scheduler.run(Scheduler::Ticket(scheduler),
                           {request, make_sampler(), make_sampler, sink, cancelled, paused});
    });

    std::vector<Token> tokens;
    const auto read_until = [&](std::size_t count) {
      while (tokens.size() < count && !reply.summary()) {
        reply.await_output(1s);
        for (const OutputToken& each : reply.next().value_or(Chunk()).tokens) {
          tokens.push_back(each.token);
        }
      }
    };
    read_until(random() % 36);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 300));
    if (random() % 8 == 0) {
      continue;
    }
    reply.cancel();
    read_until(100);
    const Summary summary = reply.summary().value_or(Summary());
    REQUIRE(tokens == expected_reply({}, prompt, length_of(tokens), 0.8, seed));
    REQUIRE(summary.draft_failure.empty());
    REQUIRE((summary.finish == Finish::Length) == (tokens.size() == 30));
    tally.rounds += summary.rounds;
    ++(summary.finish == Finish::Length ? tally.finished : tally.cancelled);
    if (random() % 50 == 0) {
      scheduler.reset(kNever);
    }
    prompt = joined(prompt, tokens);
    prompt.resize(1 + random() % prompt.size());
  }
  return tally;
}

void run_callers(int callers, int slots) {
  Fixture fixture({.most_delay_us = 300, .delay_seed = 1, .prefix_cache = 100, .replies = slots},
                  {.parameters = 0.1,
                   .disagreement = 1,
                   .most_delay_us = 80,
                   .delay_seed = 2,
                   .prefix_cache = 100,
                   .replies = slots},
                  Time::Real);
  Scheduler scheduler(fixture.decoder);
  std::vector<std::future<Tally>> tallies(callers);
  for (unsigned seed = 0; std::future<Tally>& tally : tallies) {
    tally = std::async(std::launch::async, be_a_caller, std::ref(scheduler), seed++ << 20,
                       6000 / callers);
  }
  Tally all;
  for (std::future<Tally>& each : tallies) {
    const Tally tally = each.get();
    all.cancelled += tally.cancelled;
    all.finished += tally.finished;
  }
  REQUIRE(all.cancelled > 20);
  REQUIRE(all.finished > 20);
  REQUIRE(fixture.target.interrupted_passes > 0);
  REQUIRE(fixture.draft.interrupted_passes > 0);
  fixture.decoder.reset();
  REQUIRE(fixture.target.used_cells() == 0);
  REQUIRE(fixture.draft.used_cells() == 0);
}

TEST_CASE("thousands of randomly timed rounds with cancellations") { run_callers(2, 1); }

TEST_CASE("the same with several replies at once") { run_callers(4, 3); }

} // namespace
} // namespace ssd::test
