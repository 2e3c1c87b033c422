// Models whose logits are a hash of everything in their KV sequence, so that any slip in the
// bookkeeping changes the text.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "decode/decoder.h"

namespace ssd::test {

struct Script {
  int vocabulary = 24;
  int context = 400;
  int batch = 40;
  double disagreement = 0; // how far the logits stray from the common ones
  int most_delay_us = 0;
  unsigned delay_seed = 0;
};

inline std::vector<float> scripted_logits(const Script& script, Tokens text) {
  std::uint64_t hash = 1;
  for (const Token token : text) {
    hash = (hash ^ static_cast<std::uint64_t>(token)) * 0x100000001B3 + 1;
  }
  std::vector<float> logits(script.vocabulary);
  for (Token token = 0; token < script.vocabulary; ++token) {
    logits[token] = static_cast<float>(2 * gumbel_noise(hash, 0, token) +
                                       script.disagreement * gumbel_noise(hash, 1, token));
  }
  return logits;
}

class ScriptedModel final : public Model {
public:
  explicit ScriptedModel(const Script& script) : script_(script), random_(script.delay_seed) {}

  std::function<void(int pass)> before_pass;
  int passes = 0;
  int interrupted_passes = 0;
  int inputs = 0;
  int window = 0;

  [[nodiscard]] ModelLimits limits() const override {
    return {.vocabulary = script_.vocabulary, .context = script_.context, .batch = script_.batch};
  }
  void set_threads(int /*threads*/) override {}
  void set_window(int tokens) override { window = tokens; }

  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override {
    require(!batch.empty() && std::ssize(batch) <= script_.batch, "the batch's size");
    logits_.assign(batch.size(), {});
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const auto [token, position, sequence, wants_logits] = batch[i];
      require(token >= 0 && token < script_.vocabulary, "a token out of range");
      require(position == std::ssize(cells_.at(sequence)), "a gap in a sequence");
      require(position < script_.context, "a position past the context");
      cells_.at(sequence).push_back(std::make_shared<Token>(token));
      if (wants_logits) {
        logits_[i] = scripted_logits(script_, text(sequence));
      }
    }
    require(used_cells() <= script_.context + kMaxBranches * (kMaxLookahead + 2), "too many cells");
    inputs += static_cast<int>(batch.size());
    if (before_pass) {
      before_pass(passes);
    }
    ++passes;
    if (script_.most_delay_us > 0 && random_() % 4 != 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(random_() % script_.most_delay_us));
    }
    if (interrupt()) {
      ++interrupted_passes;
      logits_.clear();
      for (const Input& input : batch) { // as unwritten cells would, these spoil what follows
        *cells_.at(input.sequence).at(input.position) = -1;
      }
      return false;
    }
    return true;
  }

  [[nodiscard]] std::span<const float> logits(int index) const override {
    require(index < std::ssize(logits_) && !logits_[index].empty(), "logits not asked for");
    return logits_[index];
  }

  int truncate(int sequence, int length) override {
    require(length <= std::ssize(cells_.at(sequence)), "truncating past the end");
    cells_.at(sequence).resize(length);
    return length;
  }

  void share(int from, int to, int begin, int end) override {
    const auto& source = cells_.at(from);
    auto& destination = cells_.at(to);
    require(begin == std::ssize(destination) && end <= std::ssize(source), "sharing with a gap");
    require(std::equal(destination.begin(), destination.end(), source.begin()),
            "sharing cells that were computed after another prefix");
    destination.insert(destination.end(), source.begin() + begin, source.begin() + end);
  }

  [[nodiscard]] std::vector<Token> text(int sequence) const {
    std::vector<Token> tokens;
    for (const auto& cell : cells_.at(sequence)) {
      require(*cell >= 0, "a cell of an abandoned pass");
      tokens.push_back(*cell);
    }
    return tokens;
  }

  [[nodiscard]] int used_cells() const {
    std::size_t beside_trunk = 0;
    const auto& trunk = cells_.front();
    for (const auto& sequence : cells_) {
      beside_trunk += sequence.end() - std::ranges::mismatch(sequence, trunk).in1;
    }
    return static_cast<int>(trunk.size() + beside_trunk);
  }

private:
  // An exception would pass for a failing draft, which the decoder survives.
  static void require(bool condition, const char* problem) {
    if (!condition) {
      std::cerr << "the model was misused: " << problem << '\n';
      std::abort();
    }
  }

  Script script_;
  std::mt19937 random_;
  std::array<std::vector<std::shared_ptr<Token>>, 1 + kMaxBranches> cells_;
  std::vector<std::vector<float>> logits_;
};

// Token 0 is "a", and so on.
class Letters final : public Vocabulary {
public:
  Token end_of_turn = -1;

  [[nodiscard]] bool ends_turn(Token token) const override { return token == end_of_turn; }
  [[nodiscard]] std::string piece(Token token) const override {
    return {static_cast<char>('a' + token)};
  }
};

// Keeps everything, and penalises the last token so that the history matters.
class NoRepeatFilter final : public Filter {
public:
  static constexpr double kPenalty = 1.5;

  Result apply(std::span<const float> logits, Tokens history, int /*wanted*/) override {
    candidates_.clear();
    for (Token token = 0; token < std::ssize(logits); ++token) {
      candidates_.push_back({token, logits[token] - (token == history.back() ? kPenalty : 0)});
    }
    return {.kept = candidates_, .dropped = {}};
  }

private:
  std::vector<Candidate> candidates_;
};

inline Sampler scripted_sampler(double temperature, std::uint64_t seed) {
  return {std::make_unique<NoRepeatFilter>(), temperature, seed};
}

// What the target says, worked out without the decoder.
inline std::vector<Token> expected_reply(const Script& target, std::vector<Token> text, int count,
                                         double temperature, std::uint64_t seed) {
  Sampler sampler = scripted_sampler(temperature, seed);
  for (int i = 0; i < count; ++i) {
    text.push_back(sampler.pick(scripted_logits(target, text), text));
  }
  return {text.end() - count, text.end()};
}

inline constexpr std::array kModes{Mode::Plain, Mode::Serial, Mode::Async};

inline Request request_for(std::vector<Token> prompt, int max_tokens, Mode mode) {
  Request request;
  request.prompt = std::move(prompt);
  request.max_tokens = max_tokens;
  request.mode = mode;
  request.lookahead = 5;
  request.branches = 6;
  return request;
}

struct Rig {
  Rig(const Script& target_script, const Script& draft_script)
      : target(target_script), draft(draft_script), decoder(target, &draft, letters) {}

  struct Run {
    std::vector<Token> tokens;
    std::string text;
    Summary summary;
  };

  Run run(const Request& request, double temperature = 0, std::uint64_t seed = 0) {
    Samplers samplers{scripted_sampler(temperature, seed), scripted_sampler(temperature, seed)};
    Run run;
    const ChunkSink keep = [&](const Chunk& chunk) {
      run.tokens.insert(run.tokens.end(), chunk.tokens.begin(), chunk.tokens.end());
      run.text += chunk.text;
    };
    run.summary = decoder.run(request, samplers, keep, [this] { return cancelled.load(); });
    return run;
  }

  Letters letters;
  ScriptedModel target;
  ScriptedModel draft;
  Decoder decoder;
  std::atomic<bool> cancelled{false};
};

} // namespace ssd::test
