// Times what the engine does in a round outside the models' passes, beside one step of a real
// draft. The passes are stand-ins that cost nothing. The samplers, the drafts that need no model
// and the forks of llama.cpp's cache are real.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <iostream>
#include <iterator>
#include <thread>

#include "decode/decoder.h"
#include "decode/drafts/kinds.h"
#include "decode/scripted_clock.h"
#include "llama/load.h"
#include "llama/logits_processor.h"
#include "llama/sampling_with.h"
#include "median.h"

namespace ssd::benchmarks {
namespace {

constexpr int kVocabulary = 248320;
constexpr int kContext = 32000;
constexpr int kProposed = 7;
constexpr int kReply = 600;
constexpr int kRepeats = 15;
constexpr float kBestLogit = 20;

struct Setting {
  const char* name;
  Mode mode = Mode::Sd;
  int context = kContext;
  int top_k = 40;
  bool target_on_device = true;
  bool draft_on_device = true;
};

// Continues `text`, but for one token in `wrong_every`. Its passes take scripted time.
class StandIn final : public Model {
public:
  struct Manner {
    double pass_seconds;
    int wrong_every;
    bool on_device; // Its rows then come as a device sends them.
    bool is_draft;
  };

  StandIn(Model& cache, Tokens text, Manner manner, test::ScriptedClock& clock)
      : cache_(cache), text_(text), manner_(manner), clock_(clock), whole_(kVocabulary),
        rows_(kMaxSequences) {
    for (Token token = 0; token < kVocabulary; ++token) {
      whole_[token] = static_cast<float>(gumbel_noise(0, 0, token));
    }
    for (int index = 0; index < llama::RowSummary::kHighest; ++index) {
      summary_.tokens.at(index) = static_cast<float>(kFirstRunnerUp + index);
      summary_.logits.at(index) = whole_[kFirstRunnerUp + index];
    }
    std::ranges::sort(summary_.logits, std::greater());
    if (manner.is_draft) { // On the CPU a draft computes only a shortlist.
      std::fill(whole_.begin() + kLongestShortlist, whole_.end(), -INFINITY);
    }
  }

  [[nodiscard]] ModelLimits limits() const override {
    ModelLimits limits = cache_.limits();
    limits.vocabulary = kVocabulary;
    limits.context = manner_.is_draft ? kLongestDraftText : length_of(text_);
    limits.prefix_cache = 0;
    return limits;
  }
  void set_threads(PassThreads /*threads*/) override {}
  void set_window(int /*tokens*/) override {}
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override {
    clock_.sleep(manner_.pass_seconds * (1 + 0.01 * length_of(batch)), interrupt);
    outputs_.resize(batch.size());
    next_.clear();
    for (std::size_t index = 0; index < batch.size(); ++index) {
      if (batch[index].wants_logits) {
        outputs_[index] = length_of(next_);
        add_output(batch[index]);
      }
    }
    return !interrupt();
  }
  [[nodiscard]] Logits logits(int index) const override {
    if (manner_.on_device) {
      return {rows_[outputs_[index]], kVocabulary};
    }
    whole_[raised_] = lowered_;
    raised_ = next_[outputs_[index]];
    lowered_ = std::exchange(whole_[raised_], kBestLogit);
    return whole_;
  }
  // llama.cpp looks at each cell of its cache for a fork, even if the cache is empty.
  int truncate(int sequence, int length) override { return cache_.truncate(sequence, length); }
  void fork(int from, int to, int begin, int end) override { cache_.fork(from, to, begin, end); }

  // A draft's positions are those of an excerpt, so it learns from here where the reply stands.
  int reply_length = 0;

private:
  static constexpr Token kFirstRunnerUp = 40000;

  void add_output(const Input& input) {
    const int next = input.position + 1 + (manner_.is_draft ? reply_length - input.settled : 0);
    const bool errs = manner_.wrong_every > 0 && next % manner_.wrong_every == 0;
    ReducedRow& row = rows_.at(next_.size());
    next_.push_back(errs || next >= length_of(text_) ? 100 : text_[next]);
    if (manner_.on_device) {
      summary_.tokens.front() = static_cast<float>(next_.back());
      summary_.logits.front() = kBestLogit;
      summary_.unpack(kVocabulary, row);
      row.floor = manner_.is_draft ? -INFINITY : row.floor;
      row.log_total = [] { return kBestLogit; };
    }
  }

  Model& cache_;
  Tokens text_;
  Manner manner_;
  test::ScriptedClock& clock_;
  mutable std::vector<float> whole_;
  mutable Token raised_ = 0;
  mutable float lowered_ = 0; // That token had this logit before.
  llama::RowSummary summary_{};
  std::vector<ReducedRow> rows_;
  std::vector<Token> next_;
  std::vector<int> outputs_;
};

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

struct Round {
  double seconds; // This is processor time, on the target's thread.
  double tokens;
};

// The reply is the end of `whole`, so that it is the same in every context.
Round time_round(llama::LlamaModel& long_cache, llama::LlamaModel& short_cache, Tokens whole,
                 const Setting& setting) {
  const Tokens text = whole.last(setting.context + kReply);
  test::ScriptedClock clock;
  StandIn target(setting.context > kLongestDraftText ? long_cache : short_cache, text,
                 {.pass_seconds = 0.03,
                  .wrong_every = 0,
                  .on_device = setting.target_on_device,
                  .is_draft = false},
                 clock);
  StandIn draft(short_cache, text,
                {.pass_seconds = 0.001,
                 .wrong_every = 11,
                 .on_device = setting.draft_on_device,
                 .is_draft = true},
                clock);
  Decoder decoder(target, make_drafts(target, &draft), short_cache.vocabulary(), clock);

  Request request;
  request.prompt.assign(text.begin(), text.begin() + setting.context);
  request.max_tokens = kReply;
  request.speculation.mode = setting.mode;
  request.speculation.lookahead = kProposed;
  request.threads.layouts = {{.overlapped = setting.mode == Mode::Ssd}};
  request.threads.draft_reads_early = true;
  const SamplerFactory make_sampler = llama::sampler_factory(
      test::sampling_with(
          {{"temperature", 0.8}, {"top_k", setting.top_k}, {"top_p", 0.95}, {"min_p", 0.05}}),
      short_cache.vocabulary(), setting.context);
  std::vector<double> times;
  draft.reply_length = setting.context;
  const auto note_time = [&](const Chunk& chunk) {
    draft.reply_length += length_of(chunk.tokens);
    times.insert(times.end(), chunk.tokens.empty() ? 0 : 1, thread_seconds());
  };
  const Summary summary =
      decoder.run({request, make_sampler(), make_sampler, note_time, [] { return false; }});
  const auto rounds = static_cast<double>(summary.rounds);
  return {.seconds = (times.back() - times.front()) / rounds,
          .tokens = 1 + static_cast<double>(summary.drafted_tokens) / rounds};
}

double time_step(llama::LlamaModel& draft, Tokens text) {
  constexpr int kSteps = 33;
  constexpr int kDepth = 512;
  KvCache cache(draft);
  KvTree kv(cache);
  std::vector<double> seconds;
  for (int step = 0; step < kSteps; ++step) {
    const Stopwatch stopwatch;
    kv.evaluate_last(text.first(kDepth + step), 1, [] { return false; });
    seconds.push_back(stopwatch.seconds());
  }
  kv.keep({});
  draft.context()->end_helpers();
  return median(seconds);
}

void report(const char* path) {
  const auto load = [&](int cells) {
    const int threads = static_cast<int>(std::thread::hardware_concurrency());
    return llama::load_model({.path = path},
                             {.tokens = kLongestDraftText,
                              .is_draft = true,
                              .threads = threads,
                              .prefix_cache = cells - kLongestDraftText},
                             kernels::native_kernels())
        .model;
  };
  const auto draft = load(kLongestDraftText);
  const auto long_cache = load(kContext);
  const std::vector<Token> text =
      draft->vocabulary().tokenize(std::string(std::istreambuf_iterator(std::cin), {}), false);
  if (length_of(text) <= kContext + kRepeats * kReply) {
    throw std::runtime_error("the text is too short");
  }
  const std::array<Setting, 8> settings{{
      {.name = "sd"},
      {.name = "sd, top_k off", .top_k = 0},
      {.name = "sd, 800 tokens of context", .context = 800},
      {.name = "ssd", .mode = Mode::Ssd},
      {.name = "ssd, draft on the CPU", .mode = Mode::Ssd, .draft_on_device = false},
      {.name = "sd, draft on the CPU", .draft_on_device = false},
      {.name = "sd, both on the CPU", .target_on_device = false, .draft_on_device = false},
      {.name = "sd, both on the CPU, top_k off",
       .top_k = 0,
       .target_on_device = false,
       .draft_on_device = false},
  }};
  std::printf("%-32s  %6s  %8s  %8s  %5s\n", "", "tokens", "round us", "step us", "ratio");
  for (const Setting& setting : settings) {
    std::vector<double> rounds;
    std::vector<double> steps;
    std::vector<double> tokens;
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      const Tokens passage = Tokens(text).first(kContext + (1 + repeat) * kReply);
      const Round round = time_round(*long_cache, *draft, passage, setting);
      rounds.push_back(round.seconds);
      tokens.push_back(round.tokens);
      steps.push_back(time_step(*draft, text));
    }
    std::printf("%-32s  %6.1f  %8.0f  %8.0f  %5.3f\n", setting.name, median(tokens),
                1e6 * median(rounds), 1e6 * median(steps), median(rounds) / median(steps));
  }
}

} // namespace
} // namespace ssd::benchmarks

int main(int count, char* arguments[]) {
  if (count != 2) {
    std::cerr << "usage: own_work DRAFT.gguf < TEXT\n";
    return 2;
  }
  try {
    ssd::benchmarks::report(arguments[1]);
  } catch (const std::exception& error) {
    std::cerr << "Could not measure: " << error.what() << '\n';
    return 1;
  }
}
