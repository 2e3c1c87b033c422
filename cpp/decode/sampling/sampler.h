// Sampling with shared noise: the pick is argmax(logit + temperature * g), where the Gumbel noise g
// depends only on the seed, the position and the token. That is an exact draw from the softmax, and
// a draft that uses the same noise usually makes the same pick.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

#include "decode/model.h"

namespace ssd {

struct TokenProbability {
  Token token;
  double probability;
};
using Distribution = std::vector<TokenProbability>;

// Scales the probabilities to add up to `total`. Returns false, and changes nothing, if all are
// zero.
bool normalize(Distribution& distribution, double total = 1);

// A grammar, schema or bias cannot be followed any further. The message ends with the remedy.
struct ConstraintError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
// It allows no token after this history. Other histories may still be fine.
struct DeadEnd : ConstraintError {
  using ConstraintError::ConstraintError;
};

// Applies biases, penalties, constraints and truncation. For one thread at a time.
class LogitsProcessor {
public:
  virtual ~LogitsProcessor() = default;

  struct Result {
    std::span<const Candidate> kept;    // never empty; scores are logits
    std::span<const Candidate> dropped; // the best of the rest
  };
  // The result lasts until the next call. It has `wanted` candidates or more, as far as any are
  // allowed. Throws ConstraintError.
  virtual Result apply(Logits logits, Tokens history, int wanted) = 0;
};

// Between 0 and 1, and never either. No token has a negative id, so those are free for other draws.
double uniform_noise(std::uint64_t seed, std::uint64_t position, Token token);
double gumbel_noise(std::uint64_t seed, std::uint64_t position, Token token);

// This is what the shared noise adds to the logits at one position.
struct SharedNoise {
  std::uint64_t seed = 0;
  double temperature = 0;
  std::size_t position = 0;

  [[nodiscard]] double of(Token token) const {
    return temperature > 0 ? temperature * gumbel_noise(seed, position, token) : 0;
  }
};

class Sampler {
public:
  Sampler(std::unique_ptr<LogitsProcessor> processor, double temperature, std::uint64_t seed)
      : processor_(std::move(processor)), temperature_(temperature), seed_(seed) {}

  // The pick for the position after `history`, then its runners-up: `count` in all, at most.
  std::span<const Candidate> rank(Logits logits, Tokens history, int count);
  Token pick(Logits logits, Tokens history) { return rank(logits, history, 1).front().token; }

  // The `count` best with no noise, including any that truncation drops.
  std::span<const Candidate> best(Logits logits, Tokens history, int count);
  // What pick() draws from, the likeliest first. Not for a greedy sampler.
  Distribution distribution(Logits logits, Tokens history);

  [[nodiscard]] bool greedy() const { return temperature_ <= 0; }
  [[nodiscard]] SharedNoise noise() const { return {.seed = seed_, .temperature = temperature_}; }
  enum class Stream : std::int8_t { Target = -1, Draft = -2 };
  // A draw that is independent of the shared noise, of earlier draws, and of the other stream.
  double fresh_uniform(Stream stream);

private:
  void add_noise(std::span<const Candidate> kept, std::size_t position, int count);

  std::unique_ptr<LogitsProcessor> processor_;
  double temperature_;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  std::vector<Candidate> ranked_;
};

// Makes samplers with one reply's settings. Each thread needs its own.
using SamplerFactory = std::function<Sampler()>;

} // namespace ssd
