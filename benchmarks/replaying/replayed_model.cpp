#include "replayed_model.h"

#include <limits>
#include <sstream>

namespace ssd::benchmarks {

Cost::Cost(const std::string& milliseconds) {
  std::istringstream fields(milliseconds);
  for (std::string field; std::getline(fields, field, ',');) {
    seconds_.push_back(std::stod(field) / 1000);
  }
  if (seconds_.size() < 2) {
    throw std::runtime_error("a cost needs the milliseconds of at least two sizes, as in 25,26");
  }
}

double Cost::seconds(int tokens) const {
  const int listed = std::min(tokens, length_of(seconds_));
  return seconds_[listed - 1] + (tokens - listed) * (seconds_.back() - seconds_.rbegin()[1]);
}

ReplayedModel::ReplayedModel(RecordedLogits& recorded, Cost cost, std::optional<Cost> shortlisted,
                             test::ScriptedClock& clock)
    : recorded_(recorded), cost_(std::move(cost)), shortlisted_(std::move(shortlisted)),
      clock_(clock), logits_(recorded.limits().vocabulary) {}

void ReplayedModel::set_shortlist(Tokens tokens) {
  is_listed_.assign(shortlisted_ && !tokens.empty() ? logits_.size() : 0, false);
  for (const Token token : is_listed_.empty() ? Tokens() : tokens) {
    is_listed_[token] = true;
  }
}

bool ReplayedModel::evaluate(std::span<const Input> batch, const Interrupt& interrupt) {
  outputs_.clear();
  output_of_.clear();
  for (const Input& input : batch) {
    int last = 0;
    for (int sequence = 0; sequence < kMaxSequences; ++sequence) {
      if (input.sequences[sequence]) {
        sequences_.at(last = sequence).push_back(input.token);
      }
    }
    output_of_.push_back(length_of(outputs_));
    if (input.wants_logits) {
      outputs_.push_back(sequences_.at(last));
    }
  }
  const Cost& cost = shortlisted_ && !is_listed_.empty() ? *shortlisted_ : cost_;
  clock_.sleep(cost.seconds(length_of(batch)), interrupt);
  return !interrupt();
}

Logits ReplayedModel::logits(int index) const {
  constexpr int kRowsAtOnce = 3; // Most rows of a wide proposal are never read.
  std::ranges::fill(logits_, -std::numeric_limits<float>::infinity());
  for (const auto& [token, value] :
       recorded_.after(std::span(outputs_).subspan(output_of_[index]), kRowsAtOnce)) {
    if (is_listed_.empty() || is_listed_[token]) {
      logits_[token] = value;
    }
  }
  return logits_;
}

int ReplayedModel::truncate(int sequence, int length) {
  sequences_.at(sequence).resize(length);
  return length;
}

void ReplayedModel::fork(int from, int to, int begin, int end) {
  const Path& source = sequences_.at(from);
  sequences_.at(to).insert(sequences_.at(to).end(), source.begin() + begin, source.begin() + end);
}

} // namespace ssd::benchmarks
