#include <doctest/doctest.h>

#include <future>

#include "decode/fixture.h"
#include "runtime/reply_thread.h"
#include "runtime/request_queue.h"

namespace ssd::test {
namespace {

using namespace std::chrono_literals;

struct Tally {
  std::int64_t rounds = 0;
  int cancelled = 0;
  int finished = 0;
};

// Asks for replies, and cancels or drops most of them at a random moment.
Tally be_a_caller(Fixture& fixture, RequestQueue& queue, unsigned seed, int rounds) {
  std::mt19937 random(seed);
  Tally tally;
  std::vector<Token> prompt = kPrompt;
  for (; tally.rounds < rounds; ++seed) {
    const Mode mode = kModes.at(std::min<std::size_t>(random() % 6, 2) + random() % 2);
    Request request = request_for(prompt, 30, mode);
    request.speculation = random_options(mode, random);
    request.threads.draft_reads_early = random() % 2 == 0;
    ReplyThread reply(
        [&](const ChunkSink& sink, const Interrupt& cancelled) {
          const RequestQueue::Ticket ticket(queue);
          const SamplerFactory make_sampler = [&] { return scripted_sampler(0.8, seed); };
          return ticket.await(cancelled)
                     ? fixture.decoder.run({request, make_sampler(), make_sampler, sink, cancelled})
                     : Summary();
        },
        [] { return false; });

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
    prompt = joined(prompt, tokens);
    prompt.resize(1 + random() % prompt.size());
  }
  return tally;
}

TEST_CASE("ten thousand randomly timed rounds with cancellations") {
  Fixture fixture({.most_delay_us = 300, .delay_seed = 1, .prefix_cache = 100},
                  {.parameters = 0.1,
                   .disagreement = 1,
                   .most_delay_us = 80,
                   .delay_seed = 2,
                   .prefix_cache = 100},
                  Time::Real);
  RequestQueue queue;
  const auto caller = [&](unsigned seed) {
    return std::async(std::launch::async, be_a_caller, std::ref(fixture), std::ref(queue), seed,
                      5000);
  };
  for (std::future<Tally>& each : std::array{caller(0), caller(1U << 20)}) {
    const Tally tally = each.get();
    REQUIRE(tally.cancelled > 20);
    REQUIRE(tally.finished > 20);
  }
  REQUIRE(fixture.target.interrupted_passes > 0);
  REQUIRE(fixture.draft.interrupted_passes > 0);
  fixture.decoder.reset();
  REQUIRE(fixture.target.used_cells() == 0);
  REQUIRE(fixture.draft.used_cells() == 0);
}

} // namespace
} // namespace ssd::test
