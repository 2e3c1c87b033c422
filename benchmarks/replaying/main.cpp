// Runs the real decoder on real models' recorded logits, in scripted time. Its figures are
// simulated, and repeat exactly, so they show changes that a machine's noise would hide.
#include <cstdio>
#include <iostream>
#include <iterator>
#include <regex>
#include <sstream>

#include "decode/decoder.h"
#include "decode/drafts/kinds.h"
#include "fit.h"
#include "llama/load.h"
#include "llama/logits_processor.h"
#include "llama/sampling_with.h"
#include "replayed_model.h"
#include "runtime/storage/disk_store.h"
#include "variants.h"

namespace ssd::benchmarks {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage =
    R"(usage: replay FOLDER TARGET.gguf DRAFT.gguf TARGET_MS DRAFT_MS SHORTLISTED_MS PATTERN [fit]
FOLDER holds measured.txt and learnt.txt, from encode.py, and gets the recorded logits.
Each cost lists the milliseconds of passes of one token, two and so on, as in 38,39,42,47.
The variants whose names match PATTERN are run. With `fit`, the priors are fitted to them.
)";

struct Prompt {
  double temperature = 0;
  std::uint64_t seed = 0;
  int max_tokens = 0;
  std::vector<Token> tokens;
};

std::vector<Prompt> read_prompts(const fs::path& path, const ModelLimits& limits) {
  std::vector<Prompt> prompts;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    Prompt& prompt = prompts.emplace_back();
    fields >> prompt.temperature >> prompt.seed >> prompt.max_tokens;
    prompt.tokens.assign(std::istream_iterator<Token>(fields), {});
    if (prompt.tokens.empty() || !limits.knows(prompt.tokens)) {
      throw std::runtime_error("a line is not a prompt in the models' vocabulary");
    }
  }
  if (prompts.empty()) {
    throw std::runtime_error(path.string() + " has no prompt; benchmarks/encode.py writes them");
  }
  return prompts;
}

struct RealModel {
  RealModel(const fs::path& path, const fs::path& folder)
      : model(llama::load_model({.path = path}, {.tokens = 4096, .threads = 2},
                                kernels::native_kernels())
                  .model),
        logits(*model, folder / path.filename().replace_extension("logits")) {}

  std::unique_ptr<llama::LlamaModel> model;
  RecordedLogits logits;
};

class Replay {
public:
  explicit Replay(std::span<char*> arguments)
      : folder_(arguments[0]), target_(arguments[1], folder_), draft_(arguments[2], folder_),
        target_cost_(arguments[3]), draft_cost_(arguments[4]), shortlisted_cost_(arguments[5]) {}

  // Nothing is proposed, so only the text's own logits need to be recorded.
  void learn() {
    fs::remove_all(examples_);
    storage::DiskStore store(examples_, std::uintmax_t{1} << 30);
    const Variant listens{.name = "",
                          .options = {.mode = Mode::Auto, .fallback = Fallback::None},
                          .has_draft = false};
    for (const Prompt& prompt : read_prompts(folder_ / "learnt.txt", target_.logits.limits())) {
      reply(prompt, listens, &store, nullptr);
    }
    store.flush();
  }

  // Each reply starts from the same state, because a store with no room takes nothing.
  void report(const Variant& variant, Fit* fit) {
    std::printf("%-32s", variant.name);
    storage::DiskStore learnt(examples_, 0);
    for (PromptStore* store : std::array<PromptStore*, 2>{nullptr, &learnt}) {
      Summary all;
      double seconds = 0;
      for (const Prompt& prompt : read_prompts(folder_ / "measured.txt", target_.logits.limits())) {
        const Summary summary = reply(prompt, variant, store, fit);
        seconds += summary.last_token_seconds - summary.first_token_seconds;
        all.rounds += summary.rounds;
        all.accepted_tokens += summary.accepted_tokens;
        all.drafted_tokens += summary.drafted_tokens;
        all.cache_hits += summary.cache_hits;
        all.cache_misses += summary.cache_misses;
      }
      const auto ratio = [](std::int64_t a, std::int64_t b) {
        return static_cast<double>(a) / std::max(1.0, static_cast<double>(b));
      };
      const std::int64_t tokens = all.rounds + all.accepted_tokens;
      std::printf("  %8.1f  %7.2f  %8.2f  %4.2f", static_cast<double>(tokens) / seconds,
                  ratio(tokens, all.rounds), ratio(all.drafted_tokens, all.rounds),
                  ratio(all.cache_hits, all.cache_hits + all.cache_misses));
    }
    std::cout << '\n' << std::flush;
  }

private:
  Summary reply(const Prompt& prompt, const Variant& variant, PromptStore* store, Fit* fit) {
    test::ScriptedClock clock;
    ReplayedModel target(target_.logits, target_cost_, std::nullopt, clock);
    ReplayedModel draft(draft_.logits, draft_cost_,
                        variant.shortlists ? std::optional(shortlisted_cost_) : std::nullopt,
                        clock);
    Drafts drafts =
        make_drafts(target, variant.has_draft ? &draft : nullptr, std::nullopt, {.target = store});
    const llama::LlamaVocabulary& vocabulary = target_.model->vocabulary();
    Decoder decoder(target, std::move(drafts), vocabulary, clock);
    if (fit != nullptr) {
      decoder.listen(std::bind_front(&Fit::observe, fit));
    }

    Request request;
    request.prompt = prompt.tokens;
    request.max_tokens = prompt.max_tokens;
    request.speculation = variant.options;
    request.threads.layouts = {{.overlapped = variant.options.mode == Mode::Ssd}};
    request.threads.draft_reads_early = true;
    llama::Sampling sampling = test::sampling_with(
        {{"temperature", prompt.temperature}, {"top_k", 40}, {"top_p", 0.95}, {"min_p", 0.05}});
    sampling.seed = prompt.seed;
    const SamplerFactory make_sampler =
        llama::sampler_factory(sampling, vocabulary, request.prompt.size());
    return decoder.run(
        {request, make_sampler(), make_sampler, [](const Chunk&) {}, [] { return false; }});
  }

  fs::path folder_;
  fs::path examples_ = folder_ / "store" / "examples";
  RealModel target_;
  RealModel draft_;
  Cost target_cost_;
  Cost draft_cost_;
  Cost shortlisted_cost_;
};

void run(std::span<char*> arguments) {
  Replay replay(arguments);
  replay.learn();
  const std::regex pattern(arguments[6]);
  std::optional<Fit> fit = arguments.size() > 7 ? std::optional(Fit()) : std::nullopt;
  std::printf("%-34s%-35s%s\n%32s", "SIMULATED", "nothing learnt", "after learnt.txt", "");
  std::printf("  tokens/s  a round  proposed  hits  tokens/s  a round  proposed  hits\n");
  for (const Variant& variant : kVariants) {
    if (std::regex_match(variant.name, pattern)) {
      replay.report(variant, fit ? &*fit : nullptr);
    }
  }
  if (fit) {
    fit->print();
  }
}

} // namespace
} // namespace ssd::benchmarks

int main(int count, char* arguments[]) {
  if (count != 8 && (count != 9 || std::string_view(arguments[8]) != "fit")) {
    std::cerr << ssd::benchmarks::kUsage;
    return 2;
  }
  try {
    ssd::benchmarks::run(std::span(arguments + 1, count - 1));
  } catch (const std::exception& error) {
    std::cerr << "Could not replay: " << error.what() << '\n';
    return 1;
  }
}
