// Where proposals come from. The three modes differ in nothing else.
#pragma once

#include <string>

#include "decode/drafter.h"

namespace ssd {

struct SpeculationReport {
  std::int64_t cache_hits = 0;
  std::int64_t cache_misses = 0;
  std::string failure; // why the draft gave up, if it did
};

// Plain decoding: it proposes nothing.
class Speculator {
public:
  virtual ~Speculator() = default;

  // The next proposal for `text`, which ends with the outcome of the last one.
  virtual std::vector<Token> speculate(Tokens /*text*/, const Prices& /*prices*/) { return {}; }
  // After this the drafter is free for other threads.
  virtual SpeculationReport finish() { return {}; }

protected:
  static std::vector<Token> tokens_of(const Proposal& proposal) {
    std::vector<Token> tokens;
    append_picks(tokens, std::span(proposal.guesses).first(proposal.length));
    return tokens;
  }
};

// Speculative decoding: the draft works while the target waits.
class SerialSpeculator final : public Speculator {
public:
  SerialSpeculator(Drafter& drafter, Interrupt cancelled)
      : drafter_(drafter), cancelled_(std::move(cancelled)) {}

  std::vector<Token> speculate(Tokens text, const Prices& prices) override {
    if (report_.failure.empty()) {
      try {
        drafter_.advance(text);
        return tokens_of(drafter_.propose(prices, cancelled_));
      } catch (const std::exception& error) {
        report_.failure = error.what();
      }
    }
    return {};
  }

  SpeculationReport finish() override { return report_; }

private:
  Drafter& drafter_;
  Interrupt cancelled_;
  SpeculationReport report_;
};

} // namespace ssd
