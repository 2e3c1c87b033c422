// Runs the real decoder on recorded replies and a real draft's logits, in scripted time. Its
// figures are simulated, and repeat exactly, so they show changes that a machine's noise would
// hide.
#include <cstdio>
#include <iostream>
#include <iterator>
#include <sstream>

#include "decode/decoder.h"
#include "decode/drafts/kinds.h"
#include "fit.h"
#include "llama/load.h"
#include "llama/logits_processor.h"
#include "llama/sampling_with.h"
#include "replayed_models.h"

namespace ssd::benchmarks {
namespace {

struct Recording {
  double temperature = 0;
  int prompt_length = 0;
  std::vector<Token> text;
};

struct Variant {
  const char* name;
  SpeculationOptions options;
  bool has_draft = true;
};

// The first three are the baselines.
const std::array kVariants{
    Variant{"ar", {.mode = Mode::Ar}},
    Variant{"sd", {.mode = Mode::Sd}},
    Variant{"ssd", {.mode = Mode::Ssd}},
    Variant{"sd, no draft", {.mode = Mode::Auto}, false},
    Variant{"sd, chains", {.mode = Mode::Sd, .tree_width = 1}},
    Variant{"sd, no lookup", {.mode = Mode::Sd, .lookup = false}},
    Variant{"ssd, chains", {.mode = Mode::Ssd, .tree_width = 1}},
    Variant{"ssd, no lookup", {.mode = Mode::Ssd, .lookup = false}},
    Variant{"ssd, 4 likeliest", {.mode = Mode::Ssd, .branches = 4}},
    Variant{"ssd, 4 geometric", {.mode = Mode::Ssd, .branches = 4, .fan_out = FanOut::Geometric}},
    Variant{"ssd, 4 uniform", {.mode = Mode::Ssd, .branches = 4, .fan_out = FanOut::Uniform}},
    Variant{"ssd, fallback draft", {.mode = Mode::Ssd, .fallback = Fallback::Draft}},
    Variant{"ssd, fallback ngram", {.mode = Mode::Ssd, .fallback = Fallback::Lookup}},
    Variant{"ssd, fallback none", {.mode = Mode::Ssd, .fallback = Fallback::None}},
};
constexpr int kBaselines = 3;

std::vector<Recording> read_recordings(const char* path, const ModelLimits& limits) {
  std::vector<Recording> recordings;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    Recording& recording = recordings.emplace_back();
    fields >> recording.temperature >> recording.prompt_length;
    recording.text.assign(std::istream_iterator<Token>(fields), {});
    if (!limits.knows(recording.text) || recording.prompt_length < 1 ||
        recording.prompt_length >= length_of(recording.text)) {
      throw std::runtime_error("a line is not a reply in the draft's vocabulary");
    }
  }
  if (recordings.empty()) {
    throw std::runtime_error("there is no recording; benchmarks/record.py makes one");
  }
  return recordings;
}

struct Replay {
  const llama::LlamaVocabulary& vocabulary;
  RecordedLogits logits;
  std::vector<Recording> recordings;
  Cost target_cost;
  Cost draft_cost;
  Fit fit = {}; // NOLINT(readability-redundant-member-init): or GCC warns callers

  // Nothing is learnt from one reply to the next, as in the bench.
  Summary reply(const Recording& recording, const Variant& variant, bool fits) {
    test::ScriptedClock clock;
    ReplayedModel target(logits.limits(), recording.text, nullptr, target_cost, clock);
    ReplayedModel draft(logits.limits(), {}, &logits, draft_cost, clock);
    Drafts drafts = make_drafts(target, variant.has_draft ? &draft : nullptr);
    if (fits) {
      fit.listen_to(drafts);
    }
    Decoder decoder(target, std::move(drafts), vocabulary, clock);

    Request request;
    request.prompt.assign(recording.text.begin(), recording.text.begin() + recording.prompt_length);
    request.max_tokens = length_of(recording.text) - recording.prompt_length;
    request.speculation = variant.options;
    request.threads.layouts = {{.overlapped = variant.options.mode == Mode::Ssd}};
    request.threads.draft_reads_early = true;
    const SamplerFactory make_sampler =
        llama::sampler_factory(test::sampling_with({{"temperature", recording.temperature},
                                                    {"top_k", 40},
                                                    {"top_p", 0.95},
                                                    {"min_p", 0.05}}),
                               vocabulary, request.prompt.size());
    Summary summary = decoder.run(
        {request, make_sampler(), make_sampler, [](const Chunk&) {}, [] { return false; }});
    fit.end_reply(recording.text);
    return summary;
  }

  void report(const Variant& variant, bool fits) {
    double tokens = 0;
    double seconds = 0;
    Summary all;
    for (const Recording& recording : recordings) {
      const Summary summary = reply(recording, variant, fits);
      tokens += length_of(recording.text) - recording.prompt_length - 1;
      seconds += summary.last_token_seconds - summary.first_token_seconds;
      all.rounds += summary.rounds;
      all.drafted_tokens += summary.drafted_tokens;
      all.cache_hits += summary.cache_hits;
      all.cache_misses += summary.cache_misses;
    }
    const auto ratio = [](double a, std::int64_t b) {
      return a / std::max(1.0, static_cast<double>(b));
    };
    std::printf("%-20s  %8.1f  %8.2f  %8.2f  %8.2f\n", variant.name, tokens / seconds,
                ratio(tokens, all.rounds),
                ratio(static_cast<double>(all.drafted_tokens), all.rounds),
                ratio(static_cast<double>(all.cache_hits), all.cache_hits + all.cache_misses));
  }
};

void run(std::span<char*> arguments) {
  const std::filesystem::path draft_path = arguments[1];
  const std::unique_ptr<llama::LlamaModel> draft =
      llama::load_model({.path = draft_path}, {.tokens = 4096, .is_draft = true},
                        kernels::native_kernels())
          .model;
  const auto number = [&](int index) { return std::stod(arguments[index]); };
  Replay replay{.vocabulary = draft->vocabulary(),
                .logits = {*draft, arguments[0] + ("." + draft_path.stem().string() + ".logits")},
                .recordings = read_recordings(arguments[0], draft->limits()),
                .target_cost = {number(2), number(3)},
                .draft_cost = {number(4), number(5)}};
  std::printf("SIMULATED             tokens/s  a round   proposed  hit rate\n");
  const bool all = arguments.size() > 6;
  for (int index = 0; index < (all ? length_of(kVariants) : kBaselines); ++index) {
    replay.report(kVariants.at(index), index < kBaselines);
  }
  replay.fit.print();
}

} // namespace
} // namespace ssd::benchmarks

int main(int count, char* arguments[]) {
  if (count != 7 && (count != 8 || std::string_view(arguments[7]) != "all")) {
    std::cerr << "usage: replay RECORDING DRAFT.gguf TARGET_MS TOKEN_MS DRAFT_MS TOKEN_MS [all]\n"
                 "Each model's pass takes the first time, and the second for each further token.\n";
    return 2;
  }
  try {
    ssd::benchmarks::run(std::span(arguments + 1, count - 1));
  } catch (const std::exception& error) {
    std::cerr << "Could not replay: " << error.what() << '\n';
    return 1;
  }
}
