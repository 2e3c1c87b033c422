#include "recorded_logits.h"

#include "decode/sampling/likeliest.h"

namespace ssd::benchmarks {
namespace {

struct Record {
  std::uint64_t text;
  RecordedLogits::Row row;
};

RecordedLogits::Row row_of(std::span<const float> logits) {
  const std::vector<Candidate> best = likeliest_tokens(logits, RecordedLogits::kBest);
  RecordedLogits::Row row{};
  for (int index = 0; index < length_of(row); ++index) {
    const int sketched = index - RecordedLogits::kBest;
    const Token token =
        sketched < 0 ? best.at(index).token : sketched_token(sketched, length_of(logits));
    row.at(index) = {.token = token, .value = logits[token]};
  }
  return row;
}

} // namespace

RecordedLogits::RecordedLogits(Model& model, const std::filesystem::path& file)
    : limits_(model.limits()), cache_(model), file_(file, std::ios::binary | std::ios::app) {
  std::ifstream saved(file, std::ios::binary);
  for (Record record{}; saved.read(reinterpret_cast<char*>(&record), sizeof record);) {
    known_.emplace(record.text, record.row);
  }
}

const RecordedLogits::Row& RecordedLogits::after(std::span<const Path> texts, int most) {
  if (!known_.contains(hash_of(texts.front()))) {
    std::vector<Path> missing(texts.begin(), texts.end());
    std::erase_if(missing, [&](const Path& text) { return known_.contains(hash_of(text)); });
    missing.resize(std::min(length_of(missing), most));
    Path trunk = missing.front();
    for (const Path& text : missing) {
      trunk.resize(common_prefix(trunk, text));
    }
    for (Path& text : missing) {
      text.erase(text.begin(), text.begin() + length_of(trunk));
    }
    kv_.keep(trunk);
    kv_.evaluate(trunk, missing, [] { return false; });
    for (int output = 0; output < length_of(missing); ++output) {
      const Record record{hash_of(missing[output], hash_of(trunk)),
                          row_of(kv_.logits(output).whole())};
      known_.emplace(record.text, record.row);
      file_.write(reinterpret_cast<const char*>(&record), sizeof record).flush();
    }
  }
  return known_.at(hash_of(texts.front()));
}

} // namespace ssd::benchmarks
