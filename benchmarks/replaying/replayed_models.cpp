#include "replayed_models.h"

#include <limits>

namespace ssd::benchmarks {
namespace {

struct Record {
  std::uint64_t text;
  RecordedLogits::Best best;
};

RecordedLogits::Best best_of(std::span<const float> logits) {
  std::vector<RecordedLogits::Logit> all;
  all.reserve(logits.size());
  for (const float value : logits) {
    all.push_back({.token = length_of(all), .value = value});
  }
  RecordedLogits::Best best{};
  std::ranges::partial_sort_copy(all, best, std::greater(), &RecordedLogits::Logit::value,
                                 &RecordedLogits::Logit::value);
  return best;
}

} // namespace

RecordedLogits::RecordedLogits(Model& draft, const std::filesystem::path& file)
    : limits_(draft.limits()), cache_(draft), file_(file, std::ios::binary | std::ios::app) {
  std::ifstream saved(file, std::ios::binary);
  for (Record record{}; saved.read(reinterpret_cast<char*>(&record), sizeof record);) {
    known_.emplace(record.text, record.best);
  }
}

std::vector<const RecordedLogits::Best*> RecordedLogits::after(std::span<const Path> texts) {
  std::vector<Path> missing(texts.begin(), texts.end());
  std::erase_if(missing, [&](const Path& text) { return known_.contains(hash_of(text)); });
  if (!missing.empty()) {
    Path trunk = missing.front();
    for (const Path& text : missing) {
      trunk.resize(common_prefix(trunk, text));
    }
    for (Path& text : missing) {
      text.erase(text.begin(), text.begin() + length_of(trunk));
    }
    kv_.evaluate(trunk, missing, [] { return false; });
    for (int output = 0; output < length_of(missing); ++output) {
      const Record record{hash_of(missing[output], hash_of(trunk)), best_of(kv_.logits(output))};
      known_.emplace(record.text, record.best);
      file_.write(reinterpret_cast<const char*>(&record), sizeof record).flush();
    }
  }
  std::vector<const Best*> found;
  for (const Path& text : texts) {
    found.push_back(&known_.at(hash_of(text)));
  }
  return found;
}

ReplayedModel::ReplayedModel(ModelLimits limits, Tokens text, RecordedLogits* draft, Cost cost,
                             test::ScriptedClock& clock)
    : limits_(limits), text_(text), draft_(draft), cost_(cost), clock_(clock),
      logits_(limits.vocabulary) {
  limits_.parameters = cost.pass_ms;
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
  clock_.sleep(cost_.seconds(length_of(batch)), interrupt);
  if (interrupt()) {
    return false;
  }
  if (draft_ != nullptr) {
    best_ = draft_->after(outputs_);
  }
  return true;
}

std::span<const float> ReplayedModel::logits(int index) const {
  std::ranges::fill(logits_, -std::numeric_limits<float>::infinity());
  if (draft_ == nullptr) {
    logits_[text_[outputs_[output_of_[index]].size()]] = 0;
    return logits_;
  }
  for (const auto& [token, value] : *best_[output_of_[index]]) {
    logits_[token] = value;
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
