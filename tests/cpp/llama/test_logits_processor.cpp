#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>

#include "decode/sampling/likeliest.h"
#include "kernels/support.h"
#include "llama/log.h"
#include "llama/sampling_with.h"

namespace ssd::test {
namespace {

using llama::Sampling;

llama_model_ptr load_vocabulary() {
  llama::initialize();
  llama_model_params params = llama_model_default_params();
  params.vocab_only = true;
  const char* path = std::getenv("SSD_TEST_MODEL");
  REQUIRE(path != nullptr);
  return llama_model_ptr(llama_model_load_from_file(path, params));
}

std::vector<llama_token_data> with_ids(std::span<const float> logits) {
  std::vector<llama_token_data> tokens;
  tokens.reserve(logits.size());
  for (Token token = 0; token < std::ssize(logits); ++token) {
    tokens.push_back({token, logits[token], 0});
  }
  return tokens;
}

std::map<Token, double> by_token(std::span<const Candidate> candidates) {
  std::map<Token, double> scores;
  for (const auto [token, score] : candidates) {
    scores[token] = score;
  }
  return scores;
}

// llama.cpp's chain on the whole vocabulary, fed the whole history.
std::map<Token, double> kept_by_llama(const Sampling& sampling, std::span<const float> logits,
                                      Tokens history, llama_sampler* dry = nullptr) {
  const int size = length_of(logits);
  const llama_sampler_ptr chain(llama_sampler_chain_init({.no_perf = true}));
  for (llama_sampler* sampler :
       {llama_sampler_init_penalties(size, sampling.get<int>("repeat_last_n"),
                                     sampling.get("repeat_penalty"), 0, 0),
        llama_sampler_init_penalties(size, sampling.get<int>("count_last_n"), 1,
                                     sampling.get("frequency_penalty"),
                                     sampling.get("presence_penalty")),
        dry, llama_sampler_init_top_k(sampling.get<int>("top_k")),
        llama_sampler_init_typical(sampling.get("typical_p"), 0),
        llama_sampler_init_top_p(sampling.get("top_p"), 0),
        llama_sampler_init_min_p(sampling.get("min_p"), 0),
        llama_sampler_init_xtc(sampling.get("xtc_probability"), sampling.get("xtc_threshold"), 0,
                               1)}) {
    if (sampler != nullptr) {
      llama_sampler_chain_add(chain.get(), sampler);
    }
  }
  llama_sampler_chain_add(chain.get(),
                          llama_sampler_init_temp(sampling.get("temperature") > 0 ? 1 : 0));
  for (const Token token : history) {
    llama_sampler_accept(chain.get(), token);
  }
  std::vector<llama_token_data> tokens = with_ids(logits);
  llama_token_data_array array{tokens.data(), tokens.size(), -1, false};
  llama_sampler_apply(chain.get(), &array);
  std::map<Token, double> kept;
  for (const llama_token_data& token : std::span(array.data, array.size)) {
    if (std::isfinite(token.logit)) {
      kept[token.id] = token.logit;
    }
  }
  return kept;
}

// This is a row as a device would send it.
struct OnDevice {
  explicit OnDevice(std::span<const float> whole) : size(length_of(whole)) {
    row.highest = likeliest_tokens(whole, 128);
    row.floor = static_cast<float>(row.highest.back().score);
    row.whole = [this, whole] {
      is_fetched = true;
      return whole;
    };
    row.log_total = [whole] {
      const auto add = [](double total, double logit) { return total + std::exp(logit); };
      return std::log(std::accumulate(whole.begin(), whole.end(), 0.0, add));
    };
  }
  [[nodiscard]] Logits logits() const { return {row, size}; }

  int size;
  ReducedRow row;
  mutable bool is_fetched = false;
};

TEST_CASE("the processor keeps what llama.cpp's whole chain keeps") {
  const llama_model_ptr model = load_vocabulary();
  const llama::LlamaVocabulary vocabulary(*model);
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto one_of = [&]<class T>(std::initializer_list<T> values) {
      return values.begin()[random() % values.size()];
    };
    const Sampling sampling = sampling_with({{"temperature", one_of({0.0, 0.8, 0.8})},
                                             {"top_k", one_of({0, 1, 3, 40, 100000})},
                                             {"top_p", one_of({0.0, 0.5, 0.9, 1.0})},
                                             {"min_p", one_of({0.0, 0.05, 1.0})},
                                             {"typical_p", one_of({1.0, 1.0, 1.0, 0.6})},
                                             {"xtc_probability", one_of({0, 0, 1})},
                                             {"xtc_threshold", one_of({0.01, 0.1, 0.6})},
                                             {"repeat_penalty", one_of({1.0, 1.0, 0.7, 3.0})},
                                             {"repeat_last_n", one_of({0, 5, 64, 1000})},
                                             {"presence_penalty", one_of({0.0, 0.0, -30.0, 9.0})},
                                             {"frequency_penalty", one_of({0.0, 0.0, 1.5})},
                                             {"count_last_n", one_of({64, 1000})}});
    std::vector<float> logits = random_floats(vocabulary.size(), seed);
    std::vector<Token> history;
    for (int i = 0; i < 300; ++i) {
      history.push_back(static_cast<Token>(random() % 200) * 7);
      logits[history.back()] += i % 5 == 0 ? 0 : 1;
    }
    for (float& logit : logits) {
      logit *= 5;
    }

    llama::LlamaLogitsProcessor processor(sampling, vocabulary, 0);
    // Another branch must leave no trace.
    processor.apply(logits, joined(Tokens(history).first(290), Path(30, 7)), 1);
    const auto expected = kept_by_llama(sampling, logits, history);
    const OnDevice on_device(logits);
    for (const Logits row : {Logits(logits), on_device.logits()}) {
      const auto kept = processor.apply(row, history, one_of({1, 12})).kept;
      const auto best = std::ranges::max_element(kept, {}, &Candidate::score);
      REQUIRE(by_token(sampling.get("temperature") > 0 ? kept : std::span(best, 1)) == expected);
    }
  }
}

TEST_CASE("a reduced row is fetched only if the rest of it could matter") {
  const llama_model_ptr model = load_vocabulary();
  const llama::LlamaVocabulary vocabulary(*model);
  std::vector<float> logits(vocabulary.size());
  std::ranges::generate(logits, [logit = 0.F]() mutable { return logit -= 0.1F; });
  Path highest(100);
  std::ranges::generate(highest, [token = 0]() mutable { return token++; });
  const auto is_fetched = [&](std::map<std::string, double> numbers) {
    numbers.insert({{"temperature", 1}, {"top_k", 40}, {"count_last_n", 100}});
    const OnDevice on_device(logits);
    llama::LlamaLogitsProcessor(sampling_with(std::move(numbers)), vocabulary, 0)
        .apply(on_device.logits(), highest, 1);
    return on_device.is_fetched;
  };
  CHECK(!is_fetched({}));
  CHECK(!is_fetched({{"presence_penalty", 1}}));
  CHECK(!is_fetched({{"top_k", 0}, {"top_p", 0.95}}));
  CHECK(!is_fetched({{"top_k", 0}, {"min_p", 0.01}, {"presence_penalty", 1}}));
  CHECK(is_fetched({{"presence_penalty", 20}}));
  CHECK(is_fetched({{"presence_penalty", -1}}));
  CHECK(is_fetched({{"top_k", 128}}));
  CHECK(is_fetched({{"top_k", 0}}));
  CHECK(is_fetched({{"top_k", 0}, {"top_p", 0.95}, {"presence_penalty", 1}}));
}

TEST_CASE("DRY lowers what llama.cpp's lowers") {
  const llama_model_ptr model = load_vocabulary();
  const llama::LlamaVocabulary vocabulary(*model);
  const std::vector<Token> history =
      vocabulary.tokenize("a b: c d e f. b: c d g. c d e h b: c d e");
  const std::vector<float> logits = random_floats(vocabulary.size(), 1);
  std::set<std::map<Token, double>> outcomes;
  for (const char* breaker : {"@", ":"}) {
    for (const int window : {3, 64}) {
      Sampling sampling = sampling_with(
          {{"temperature", 1}, {"dry_multiplier", 2}, {"dry_penalty_last_n", window}});
      sampling.dry_sequence_breakers = {breaker};
      llama::LlamaLogitsProcessor processor(sampling, vocabulary, 0);
      processor.apply(logits, all_but_last(history), 1);
      const auto kept = by_token(processor.apply(logits, history, 1).kept);
      llama_sampler* dry =
          llama_sampler_init_dry(vocabulary.handle(), 2, 1.75, 2, window, &breaker, 1);
      REQUIRE(kept == kept_by_llama(sampling, logits, history, dry));
      outcomes.insert(kept);
    }
  }
  REQUIRE(outcomes.size() == 3); // the short window holds no repeat
}

TEST_CASE("XTC applies at its share of the positions") {
  const llama_model_ptr model = load_vocabulary();
  llama::LlamaLogitsProcessor processor(sampling_with({{"xtc_probability", 0.3}}),
                                        llama::LlamaVocabulary(*model), 0);
  const std::vector<float> logits{1, 0.9F, -9};
  int times = 0;
  for (Path history; history.size() < 2000; history.push_back(0)) {
    const std::size_t kept = processor.apply(logits, history, 1).kept.size();
    REQUIRE(processor.apply(logits, history, 3).kept.size() == kept);
    times += kept == 2 ? 1 : 0;
  }
  REQUIRE(std::abs(times - 600) < 80);
}

// It allows the multiples of `step`, whatever came before.
class Multiples final : public Grammar, public Matcher {
public:
  Multiples(int step, int vocabulary) : step_(step), vocabulary_(vocabulary) {}

  [[nodiscard]] std::unique_ptr<Matcher> matcher() const override {
    return std::make_unique<Multiples>(*this);
  }
  [[nodiscard]] std::unique_ptr<Matcher> forcing_matcher() const override { return matcher(); }
  [[nodiscard]] bool forces_tokens() const override { return true; }

  bool follow(Tokens /*reply*/) override { return true; }
  bool allows(Token token) override { return token % step_ == 0; }
  std::optional<Token> forced() override { return std::nullopt; }
  std::vector<Token> allowed() override {
    std::vector<Token> tokens;
    for (Token token = 0; token < vocabulary_; token += step_) {
      tokens.push_back(token);
    }
    return tokens;
  }

private:
  int step_;
  int vocabulary_;
};

TEST_CASE("a grammar and biases apply before the truncation") {
  const llama_model_ptr model = load_vocabulary();
  const llama::LlamaVocabulary vocabulary(*model);
  for (const int step : {2, 10, 9000}) {
    for (const int top_k : {1, 40, 0}) {
      Sampling sampling = sampling_with({{"temperature", 1}, {"top_k", top_k}, {"min_p", 0.001}});
      sampling.biases = {{9000, 4}, {18000, -INFINITY}};
      sampling.grammar = std::make_shared<Multiples>(step, vocabulary.size());
      const std::vector<float> logits = random_floats(vocabulary.size(), step + top_k);
      std::vector<float> masked(logits.size(), -INFINITY);
      for (Token token = 0; token < vocabulary.size(); token += step) {
        masked[token] = token == 18000 ? -INFINITY : logits[token];
      }
      masked[9000] += 4;
      const Path history{7, 7};
      llama::LlamaLogitsProcessor processor(sampling, vocabulary, history.size());
      REQUIRE(by_token(processor.apply(logits, history, 12).kept) ==
              kept_by_llama(sampling, masked, history));
    }
  }
}

TEST_CASE("logits that are not numbers are refused") {
  const llama_model_ptr model = load_vocabulary();
  llama::LlamaLogitsProcessor processor(sampling_with({}), llama::LlamaVocabulary(*model), 0);
  std::vector<float> logits = random_floats(1000, 1);
  for (const float value : {NAN, INFINITY}) {
    logits[777] = value;
    REQUIRE_THROWS_AS(processor.apply(logits, {}, 1), std::runtime_error);
  }
  logits[777] = -INFINITY;
  REQUIRE_NOTHROW(processor.apply(logits, {}, 1));
  logits.assign(1000, -INFINITY);
  REQUIRE_THROWS_AS(processor.apply(logits, {}, 1), std::runtime_error);
}

} // namespace
} // namespace ssd::test
