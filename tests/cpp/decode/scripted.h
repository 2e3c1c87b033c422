// Models whose logits are a hash of everything in their KV sequence, so that any slip in the
// bookkeeping changes the text.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "decode/decoder.h"
#include "decode/padding.h"
#include "decode/sampling/acceptance.h"
#include "decode/scripted_clock.h"
#include "never.h"

namespace ssd::test {

struct Script {
  int vocabulary = 24;
  int context = 400;
  int batch = 100;
  double parameters = 1;
  double disagreement = 0; // how far the logits stray from the common ones
  int period = 0;          // if set, the text repeats itself after this many tokens
  // On a scripted clock, a pass takes these times on one thread.
  double pass_ms = 10;
  double token_ms = 1;
  // On the real one, it takes a random time.
  int most_delay_us = 0;
  unsigned delay_seed = 0;
  int prefix_cache = 0;
  double experts_used = 1;
  double expert_ms = 0;      // to read one token's experts, which others in the pass may share
  bool recurrent = false;    // as a draft
  bool gives_states = false; // each is the whole text so far
  Head head = Head::None;    // if so, its logits follow from its state and token alone
  int replies = 1;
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
  if (script.period > 0 && length_of(text) >= script.period) {
    logits[text[text.size() - script.period]] += 100;
  }
  return logits;
}

// Marks the script's own allocations, which no test makes fail.
struct InAModel {
  static inline thread_local bool now = false;

  InAModel() { now = true; }
  InAModel(const InAModel&) = delete;
  InAModel& operator=(const InAModel&) = delete;
  ~InAModel() { now = false; }
};

class ScriptedModel final : public Model {
public:
  explicit ScriptedModel(const Script& given, ScriptedClock* clock = nullptr)
      : script(given), clock_(clock), random_(given.delay_seed) {}

  Script script;
  std::function<void(int pass)> before_pass;
  std::function<bool(int pass, const Interrupt&)> stalls; // asked until it is false
  std::function<double(int threads)> slowdown = [](int count) { return 1.0 / count; };
  bool interruptible = true;
  bool pads = false;
  bool tells_of_padding = false;
  int changes_of_size = 0;
  int passes = 0;
  int interrupted_passes = 0;
  int inputs = 0;
  int last_pass_size = 0;
  int window = 0;
  Path shortlist;
  int threads = 1;
  int longest_run_of_predictions = 0;
  std::function<std::vector<float>(Tokens text)> logits_after = [this](Tokens text) {
    return scripted_logits(script, text);
  };

  [[nodiscard]] ModelLimits limits() const override {
    return {script.vocabulary,   script.context,
            script.batch,        script.recurrent ? 1 + kWidestStep : kMaxSequences,
            kMaxLookahead,       script.parameters,
            script.prefix_cache, script.experts_used,
            script.recurrent,    script.head,
            script.replies};
  }
  [[nodiscard]] std::optional<int> held_size() const override {
    return tells_of_padding ? std::optional(held_.size()) : std::nullopt;
  }
  void set_threads(PassThreads given) override { threads = given.count; }
  void set_window(int tokens) override { window = tokens; }
  void set_shortlist(Tokens tokens) override { shortlist.assign(tokens.begin(), tokens.end()); }

  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override {
    const InAModel in_a_model;
    require(!batch.empty() && length_of(batch) <= script.batch, "the batch's size");
    logits_.clear();
    states_.clear();
    std::vector<std::shared_ptr<Token>> written;
    for (const Input& input : batch) {
      written.push_back(std::make_shared<Token>(input.token));
      const int sequence = append(input, written.back());
      if (script.head != Head::None) {
        predict(input);
        continue;
      }
      logits_.push_back(input.wants_logits ? logits_after(text(sequence)) : std::vector<float>());
      states_.push_back(script.gives_states ? state_of(text(sequence), 0) : nullptr);
    }
    inputs += last_pass_size = length_of(batch);
    require(std::ranges::count(batch, true, &Input::wants_logits) <= kMaxSequences, "the outputs");
    if (before_pass) {
      before_pass(passes);
    }
    while (stalls && stalls(passes, interrupt)) {
    }
    ++passes;
    take_time(size_of_pass(length_of(batch)), interruptible ? interrupt : kNever);
    if (!interrupt()) {
      return true;
    }
    ++interrupted_passes;
    logits_.clear();
    for (const auto& cell : written) { // as unwritten cells would, these spoil what follows
      *cell = -1;
    }
    return false;
  }

  [[nodiscard]] Logits logits(int index) const override {
    require(index < std::ssize(logits_) && !logits_[index].empty(), "logits not asked for");
    return logits_[index];
  }

  [[nodiscard]] SharedState state(int index) const override { return states_.at(index); }

  int truncate(int sequence, int length) override {
    require(length <= std::ssize(cells_.at(sequence)), "truncating past the end");
    require(!script.recurrent || length == 0, "taking a state back");
    cells_.at(sequence).resize(length);
    return length;
  }

  void fork(int from, int to, int begin, int end) override {
    const InAModel in_a_model;
    const auto& source = cells_.at(from);
    auto& destination = cells_.at(to);
    require(begin == std::ssize(destination) && end <= std::ssize(source), "sharing with a gap");
    require(!script.recurrent || (begin == 0 && end == std::ssize(source)), "part of a state");
    require(std::equal(destination.begin(), destination.end(), source.begin()),
            "sharing cells that were computed after another prefix");
    destination.insert(destination.end(), source.begin() + begin, source.begin() + end);
  }

  [[nodiscard]] int used_cells() const {
    std::set<const Token*> cells;
    for (const auto& sequence : cells_) {
      for (const auto& cell : sequence) {
        cells.insert(cell.get());
      }
    }
    return length_of(cells);
  }

  [[nodiscard]] bool holds_only_a_start_of(Tokens whole) const {
    std::size_t longest = 0;
    for (int sequence = 0; sequence < kMaxSequences; ++sequence) {
      longest = std::max<std::size_t>(longest, common_prefix(text(sequence), whole));
    }
    return std::cmp_equal(used_cells(), longest);
  }

private:
  // Its last value counts the predictions that it is built on.
  static SharedState state_of(Tokens text, int predictions) {
    const std::vector<Token> values = joined(text, std::array{predictions});
    return std::make_shared<HiddenState>(
        HiddenState{.values = {values.begin(), values.end()}, .predicted = predictions > 0});
  }

  void predict(const Input& input) {
    std::vector<Token> text{0};
    if (input.state) {
      text.assign(input.state->values.begin(), input.state->values.end());
    }
    const int predictions = std::exchange(text.back(), input.token);
    longest_run_of_predictions = std::max(longest_run_of_predictions, predictions);
    logits_.push_back(input.wants_logits ? logits_after(text) : std::vector<float>());
    states_.push_back(input.wants_logits ? state_of(text, predictions + 1) : nullptr);
  }

  int append(const Input& input, const std::shared_ptr<Token>& cell) {
    require(input.token >= 0 && input.token < script.vocabulary, "a token out of range");
    require(input.position < script.context, "a position past the context");
    require(!script.recurrent || input.sequences.count() == 1, "one input for two states");
    require((input.sequences >> limits().sequences).none(), "a sequence out of range");
    int first = -1;
    for (int sequence = 0; sequence < kMaxSequences; ++sequence) {
      if (input.sequences[sequence]) {
        require(input.position == length_of(cells_.at(sequence)), "a gap in a sequence");
        cells_.at(sequence).push_back(cell);
        first = first < 0 ? sequence : first;
        require(sequence == first || cells_.at(sequence) == cells_.at(first),
                "one cell after two different texts");
      }
    }
    return first;
  }

  [[nodiscard]] std::vector<Token> text(int sequence) const {
    std::vector<Token> tokens;
    for (const auto& cell : cells_.at(sequence)) {
      require(*cell >= 0, "a cell of an abandoned pass");
      tokens.push_back(*cell);
    }
    return tokens;
  }

  int size_of_pass(int tokens) {
    const int before = held_.size();
    const int size = held_.next(pads && tokens > 1 ? padded_size(tokens) : 0);
    changes_of_size += size != before ? 1 : 0;
    return std::max(tokens, size);
  }

  void take_time(int tokens, const Interrupt& interrupt) {
    if (clock_ != nullptr) {
      const double experts = (1 - std::pow(1 - script.experts_used, tokens)) / script.experts_used;
      const double ms =
          script.pass_ms + script.token_ms * (tokens - 1) + script.expert_ms * experts;
      clock_->sleep(ms / 1000 * slowdown(threads), interrupt);
    } else if (script.most_delay_us > 0 && random_() % 4 != 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(random_() % script.most_delay_us));
    }
  }

  // An exception would pass for a failing draft, which the decoder survives.
  static void require(bool condition, const char* problem) {
    if (!condition) {
      std::cerr << "the model was misused: " << problem << '\n';
      std::abort();
    }
  }

  HeldSize held_;
  ScriptedClock* clock_;
  std::mt19937 random_;
  std::array<std::vector<std::shared_ptr<Token>>, kMaxSequences + kPrefixCacheSequences> cells_;
  std::vector<std::vector<float>> logits_;
  std::vector<SharedState> states_;
};

// Token 0 is "a", and so on.
class Letters final : public Vocabulary {
public:
  Token end_of_turn = -1;

  [[nodiscard]] int size() const override { return 26; }
  [[nodiscard]] bool ends_turn(Token token) const override { return token == end_of_turn; }
  [[nodiscard]] std::string piece(Token token) const override {
    return {static_cast<char>('a' + token)};
  }
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text) const override {
    std::vector<Token> tokens(text.size());
    std::ranges::transform(text, tokens.begin(), [](char letter) { return letter - 'a'; });
    return tokens;
  }
};

// Keeps all that is possible, and penalises the last token so that the history matters.
class NoRepeatProcessor final : public LogitsProcessor {
public:
  static constexpr double kPenalty = 1.5;

  Result apply(Logits row, Tokens history, int /*wanted*/) override {
    candidates_.clear();
    const std::span<const float> logits = row.whole();
    for (Token token = 0; token < std::ssize(logits); ++token) {
      if (std::isfinite(logits[token])) {
        candidates_.push_back({token, logits[token] - (token == history.back() ? kPenalty : 0)});
      }
    }
    return {.kept = candidates_, .dropped = {}};
  }

private:
  std::vector<Candidate> candidates_;
};

inline Sampler scripted_sampler(double temperature, std::uint64_t seed) {
  return {std::make_unique<NoRepeatProcessor>(), temperature, seed};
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

} // namespace ssd::test
