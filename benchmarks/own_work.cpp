// Times what the engine does for each token outside the models' passes, early and late in a
// context. The models are stand-ins that cost nothing; the tokenizer and the samplers are real.
#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <iostream>
#include <iterator>

#include "decode/decoder.h"
#include "decode/drafts/kinds.h"
#include "decode/scripted_clock.h"
#include "llama/load.h"
#include "llama/logits_processor.h"
#include "llama/sampling_with.h"
#include "median.h"

namespace ssd::benchmarks {
namespace {

constexpr std::array kContexts{800, 8000};
constexpr int kReply = 200;
constexpr int kRepeats = 31;

// Continues `text`, but for one token in `wrong_every`. Its passes take scripted time.
class StandIn final : public Model {
public:
  StandIn(ModelLimits limits, Tokens text, double pass_seconds, int wrong_every,
          test::ScriptedClock& clock)
      : limits_(limits), text_(text), pass_seconds_(pass_seconds), wrong_every_(wrong_every),
        clock_(clock), logits_(limits.vocabulary) {
    for (Token token = 0; token < limits.vocabulary; ++token) {
      logits_[token] = static_cast<float>(gumbel_noise(0, 0, token));
    }
  }

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads /*threads*/) override {}
  void set_window(int /*tokens*/) override {}
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override {
    batch_.assign(batch.begin(), batch.end());
    clock_.sleep(pass_seconds_ * (1 + 0.1 * length_of(batch)), interrupt);
    return !interrupt();
  }
  [[nodiscard]] std::span<const float> logits(int index) const override {
    const int next = batch_[index].position + 1;
    logits_[raised_] = 0;
    raised_ = wrong_every_ > 0 && next % wrong_every_ == 0 ? 0 : text_[next];
    logits_[raised_] = 15;
    return logits_;
  }
  int truncate(int /*sequence*/, int length) override { return length; }
  void fork(int /*from*/, int /*to*/, int /*begin*/, int /*end*/) override {}

private:
  ModelLimits limits_;
  Tokens text_;
  double pass_seconds_;
  int wrong_every_;
  test::ScriptedClock& clock_;
  std::vector<Input> batch_;
  mutable std::vector<float> logits_;
  mutable Token raised_ = 0;
};

// Of processor time. The reply is the end of `text`, so that it is the same in every context.
double seconds_a_token(const llama::LlamaModel& model, Tokens whole, int context, Mode mode) {
  const Tokens text = whole.subspan(kContexts.back() - context);
  ModelLimits limits = model.limits();
  limits.context = context + kReply;
  test::ScriptedClock clock;
  StandIn target(limits, text, 0.03, 0, clock);
  StandIn draft(limits, text, 0.003, 5, clock);
  Decoder decoder(target, make_drafts(target, &draft), model.vocabulary(), clock);

  Request request;
  request.prompt.assign(text.begin(), text.begin() + context);
  request.max_tokens = kReply;
  request.speculation.mode = mode;
  request.threads.layouts = {{.overlapped = mode == Mode::Ssd}};
  request.threads.draft_reads_early = true;
  const SamplerFactory make_sampler =
      llama::sampler_factory(test::sampling_with({}), model.vocabulary(), context);
  std::vector<std::clock_t> times;
  const auto note_time = [&](const Chunk& chunk) {
    times.insert(times.end(), chunk.tokens.size(), std::clock());
  };
  decoder.run({request, make_sampler(), make_sampler, note_time, [] { return false; }});
  return static_cast<double>(times.back() - times.front()) / CLOCKS_PER_SEC /
         (length_of(times) - 1);
}

void report(const char* path) {
  const llama::Loaded loaded = llama::load_model({.path = path}, {.tokens = 512}, nullptr);
  const llama::LlamaModel& model = *loaded.model;
  const std::vector<Token> text =
      model.vocabulary().tokenize(std::string(std::istreambuf_iterator(std::cin), {}), false);
  if (length_of(text) <= kContexts.back() + kRepeats * kReply) {
    throw std::runtime_error("the text is too short");
  }
  std::printf("Microseconds a token\nmode  at %d  at %d  ratio\n", kContexts[0], kContexts[1]);
  for (const auto& [mode, name] :
       {std::pair(Mode::Ar, "ar"), std::pair(Mode::Sd, "sd"), std::pair(Mode::Ssd, "ssd")}) {
    std::vector<double> early(kRepeats);
    std::vector<double> late(kRepeats);
    std::vector<double> ratios(kRepeats);
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      const Tokens passage = Tokens(text).subspan(repeat * kReply);
      early[repeat] = seconds_a_token(model, passage, kContexts[0], mode);
      late[repeat] = seconds_a_token(model, passage, kContexts[1], mode);
      ratios[repeat] = late[repeat] / early[repeat];
    }
    std::printf("%-4s  %6.1f  %7.1f  %5.2f\n", name, 1e6 * median(early), 1e6 * median(late),
                median(ratios));
  }
}

} // namespace
} // namespace ssd::benchmarks

int main(int count, char* arguments[]) {
  if (count != 2) {
    std::cerr << "usage: own_work MODEL.gguf < TEXT\n";
    return 2;
  }
  try {
    ssd::benchmarks::report(arguments[1]);
  } catch (const std::exception& error) {
    std::cerr << "Could not measure: " << error.what() << '\n';
    return 1;
  }
}
