// Times a model's passes on our kernels and on llama.cpp's, beside the machine's limits.
#include <ggml-cpp.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#include "decode/cache/kv_tree.h"
#include "decode/clock.h"
#include "llama/load.h"
#include "machine.h"
#include "median.h"

namespace ssd::benchmarks {
namespace {

constexpr std::array kWidths{1, 2, 3, 4, 5, 8};
constexpr int kRepeats = 15;
constexpr int kGrowth = kRepeats * static_cast<int>(kWidths.size()) + kWidths.back();
constexpr std::size_t kReadBytes = std::size_t{1} << 30;

// What a pass cannot do without. Attention's arithmetic is left out, and all tokens are taken to
// choose the same experts, so the limit errs low.
struct Work {
  double weight_bytes = 0;
  double expert_bytes = 0;
  double experts_used = 0; // by a token, as a share of them all
  double weights = 0;
  double cache_bytes_per_token = 0;
};

Work work_of(const std::string& path) {
  const gguf_context_ptr header(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = {}}));
  const bool tied = gguf_find_tensor(header.get(), "output.weight") < 0;
  const auto setting = [&](const char* name) {
    const std::string family =
        gguf_get_val_str(header.get(), gguf_find_key(header.get(), "general.architecture"));
    return gguf_get_val_u32(header.get(), gguf_find_key(header.get(), (family + name).c_str()));
  };
  Work work;
  for (std::int64_t tensor = 0; tensor < gguf_get_n_tensors(header.get()); ++tensor) {
    const std::string name = gguf_get_tensor_name(header.get(), tensor);
    const std::int64_t* shape = gguf_get_tensor_ne(header.get(), tensor);
    const auto bytes = static_cast<double>(gguf_get_tensor_size(header.get(), tensor));
    if (name.ends_with("_exps.weight")) {
      const double used = setting(".expert_used_count");
      work.expert_bytes += bytes;
      work.experts_used = used / static_cast<double>(shape[2]);
      work.weights += static_cast<double>(shape[0] * shape[1]) * used;
    } else if (tied || name != "token_embd.weight") {
      work.weight_bytes += bytes;
      work.weights += static_cast<double>(shape[0] * shape[1]);
    }
    if (name.ends_with("attn_k.weight") || name.ends_with("attn_v.weight")) {
      work.cache_bytes_per_token += 2 * static_cast<double>(shape[1]);
    }
  }
  return work;
}

class Runner {
public:
  Runner(const std::string& path, const llama::ContextSettings& settings,
         const kernels::KernelSet* kernels)
      : model_(llama::load_model({.path = path}, settings, kernels).model), cache_(*model_),
        text_(settings.tokens) {
    std::iota(text_.begin(), text_.end(), 0); // NOLINT(modernize-use-ranges): C++23
  }

  [[nodiscard]] std::string kernels_name() const { return model_->context()->kernels_name(); }

  // Only a draft has one. It is as long as a shortlist is after a few replies.
  void use_shortlist() {
    std::vector<Token> tokens(std::min(kLongestShortlist, model_->limits().vocabulary));
    std::iota(tokens.begin(), tokens.end(), 0); // NOLINT(modernize-use-ranges): C++23
    model_->set_shortlist(tokens);
  }

  // The text grows by a token with each pass, as if the rest of the last one had been rejected.
  double seconds(int width) {
    const auto never = [] { return false; };
    kv_.keep(Tokens(text_).first(length_));
    kv_.read(Tokens(text_).first(length_), never);
    const Stopwatch stopwatch;
    kv_.evaluate_last(Tokens(text_).first(length_++ + width), width, never);
    return stopwatch.seconds();
  }

private:
  std::unique_ptr<llama::LlamaModel> model_;
  KvCache cache_;
  KvTree kv_{cache_};
  std::vector<Token> text_;
  int length_ = length_of(text_) - kGrowth;
};

void report(const std::string& path, int threads, int context) {
  const llama::ContextSettings settings{.tokens = context + kGrowth, .threads = threads};
  Runner ours(path, settings, kernels::native_kernels());
  Runner stock(path, settings, nullptr);
  const Pages memory = allocate_pages(kReadBytes);
  std::memset(memory.get(), 1, kReadBytes);

  std::vector<double> bandwidths;
  std::vector<double> rates;
  std::array<std::vector<double>, kWidths.size()> our_seconds;
  std::array<std::vector<double>, kWidths.size()> stock_seconds;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    bandwidths.push_back(bytes_per_second({memory.get(), kReadBytes}, threads));
    rates.push_back(multiply_adds_per_second(threads));
    for (std::size_t i = 0; i < kWidths.size(); ++i) {
      our_seconds[i].push_back(ours.seconds(kWidths[i]));
    }
    for (std::size_t i = 0; i < kWidths.size(); ++i) {
      stock_seconds[i].push_back(stock.seconds(kWidths[i]));
    }
  }

  const Work work = work_of(path);
  const double reading = (work.weight_bytes + work.expert_bytes * work.experts_used +
                          work.cache_bytes_per_token * context) /
                         median(bandwidths);
  std::printf("%s kernels, %d threads, %d tokens in context\n", ours.kernels_name().c_str(),
              threads, context);
  std::printf("The machine reads %.1f GB/s and does %.0f G multiply-adds/s.\n",
              median(bandwidths) / 1e9, median(rates) / 1e9);
  std::printf("tokens  stock ms  our ms  reading ms  arithmetic ms  share of limit\n");
  for (std::size_t i = 0; i < kWidths.size(); ++i) {
    const double arithmetic = work.weights * kWidths[i] / median(rates);
    const double taken = median(our_seconds[i]);
    std::printf("%6d  %8.1f  %6.1f  %10.1f  %13.1f  %13.0f%%\n", kWidths[i],
                1e3 * median(stock_seconds[i]), 1e3 * taken, 1e3 * reading, 1e3 * arithmetic,
                100 * std::max(reading, arithmetic) / taken);
  }
}

void report_draft(const std::string& path, int threads, int context) {
  const llama::ContextSettings settings{
      .tokens = context + kGrowth, .is_draft = true, .threads = threads};
  Runner whole(path, settings, kernels::native_kernels());
  Runner shortlisted(path, settings, kernels::native_kernels());
  shortlisted.use_shortlist();
  std::printf("tokens  whole ms  shortlisted ms\n");
  for (const int width : kWidths) {
    std::vector<double> whole_seconds(kRepeats);
    std::vector<double> shortlisted_seconds(kRepeats);
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      whole_seconds[repeat] = whole.seconds(width);
      shortlisted_seconds[repeat] = shortlisted.seconds(width);
    }
    std::printf("%6d  %8.2f  %14.2f\n", width, 1e3 * median(whole_seconds),
                1e3 * median(shortlisted_seconds));
  }
}

} // namespace
} // namespace ssd::benchmarks

int main(int count, char* arguments[]) {
  if (count != 4 && (count != 5 || std::string_view(arguments[4]) != "draft")) {
    std::cerr << "usage: time_passes MODEL.gguf THREADS TOKENS_IN_CONTEXT [draft]\n";
    return 2;
  }
  try {
    const auto report = count == 4 ? ssd::benchmarks::report : ssd::benchmarks::report_draft;
    report(arguments[1], std::max(1, std::stoi(arguments[2])),
           std::max(1, std::stoi(arguments[3])));
  } catch (const std::exception& error) {
    std::cerr << "Could not time " << arguments[1] << ": " << error.what() << '\n';
    return 1;
  }
}
