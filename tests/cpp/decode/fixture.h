// A decoder on scripted models.
#pragma once

#include <atomic>

#include "decode/drafts/kinds.h"
#include "decode/scripted.h"

namespace ssd::test {

// ThreadSanitizer makes each reply many times as slow, so long loops over seeds are thinned by this
// factor. Those in which real threads race are not.
#ifdef __SANITIZE_THREAD__
inline constexpr int kThinning = 5;
#else
inline constexpr int kThinning = 1;
#endif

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
        decoder(target, make_drafts(target, draft_script ? &draft : nullptr), letters,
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

  // The reply's output goes to `run`.
  static ReplyInputs inputs_for(const Request& request, double temperature, std::uint64_t seed,
                                const Interrupt& cancelled, Run& run) {
    const SamplerFactory make_sampler = [=] { return scripted_sampler(temperature, seed); };
    const ChunkSink keep = [&run](const Chunk& chunk) {
      for (const OutputToken& each : chunk.tokens) {
        run.tokens.push_back(each.token);
      }
      run.text += chunk.text;
    };
    return {request, make_sampler(), make_sampler, keep, cancelled};
  }

  static Run run_on(Decoder& decoder, const Request& request, double temperature,
                    std::uint64_t seed, const Interrupt& cancelled) {
    Run run;
    run.summary = decoder.run(inputs_for(request, temperature, seed, cancelled, run));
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
