// A decoder on scripted models.
#pragma once

#include <atomic>

#include "decode/scripted.h"

namespace ssd::test {

inline constexpr std::array kModes{Mode::Ar, Mode::Sd, Mode::Ssd, Mode::Auto};
inline constexpr Script kQuickDraft{.parameters = 0.1, .pass_ms = 1, .token_ms = 0.1};
inline const std::vector<Token> kPrompt{3, 1, 4, 1, 5};

inline Request request_for(std::vector<Token> prompt, int max_tokens, Mode mode) {
  Request request;
  request.prompt = std::move(prompt);
  request.max_tokens = max_tokens;
  request.speculation.mode = mode;
  request.threads.layouts = {{.overlapped = mode == Mode::Ssd}};
  if (mode == Mode::Auto) {
    request.threads.layouts.push_back({.overlapped = true});
  }
  request.wants_timeline = true;
  return request;
}

inline SpeculationOptions random_options(Mode mode, std::mt19937& random) {
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  return {.mode = mode,
          .lookahead = up_to(random() % 2 == 0 ? 4 : kMaxLookahead),
          .tree_width = up_to(4),
          .branches = up_to(kMaxBranches),
          .lookup = random() % 4 != 0,
          .fan_out = static_cast<FanOut>(random() % 3),
          .fallback = static_cast<Fallback>(random() % 4)};
}

enum class Time : std::uint8_t { Scripted, Real };

struct Fixture {
  Fixture(const Script& target_script, const std::optional<Script>& draft_script,
          Time time = Time::Scripted)
      : target(target_script, time == Time::Scripted ? &clock : nullptr),
        draft(draft_script.value_or(Script()), time == Time::Scripted ? &clock : nullptr),
        decoder(target, draft_script ? &draft : nullptr, letters,
                time == Time::Scripted ? clock : real_clock) {}
  Fixture(const Script& target_script, const Script& draft_script, Time time = Time::Scripted)
      : Fixture(target_script, std::optional(draft_script), time) {}

  struct Run {
    std::vector<Token> tokens;
    std::string text;
    Summary summary;

    [[nodiscard]] double seconds() const {
      return summary.last_token_seconds - summary.first_token_seconds;
    }
    [[nodiscard]] std::vector<Pass> passes(Pass::Kind kind) const {
      std::vector<Pass> chosen = summary.timeline;
      std::erase_if(chosen, [&](const Pass& pass) { return pass.kind != kind; });
      return chosen;
    }
  };

  static Run run_on(Decoder& decoder, const Request& request, double temperature,
                    std::uint64_t seed, const Interrupt& interrupt) {
    Samplers samplers{scripted_sampler(temperature, seed), scripted_sampler(temperature, seed)};
    Run run;
    const ChunkSink keep = [&](const Chunk& chunk) {
      for (const OutputToken& pick : chunk.tokens) {
        run.tokens.push_back(pick.token);
      }
      run.text += chunk.text;
    };
    run.summary = decoder.run(request, samplers, keep, interrupt);
    return run;
  }

  Run run(const Request& request, double temperature = 0, std::uint64_t seed = 0) {
    return run_on(decoder, request, temperature, seed, [this] { return cancelled.load(); });
  }

  ScriptedClock clock;
  Clock real_clock;
  Letters letters;
  ScriptedModel target;
  ScriptedModel draft;
  Decoder decoder;
  std::atomic<bool> cancelled{false};
};

} // namespace ssd::test
