// The logits of a context whose output layer is on a device. A row is a megabyte at this year's
// vocabularies, so the device reduces it, and sends the whole only if a sampler asks.
//
// A draft's rows are never fetched: its other tokens count as impossible, which costs only a guess.
#pragma once

#include <functional>
#include <vector>

#include "decode/model.h"
#include "llama/reduction/graphs.h"
#include "llama/weights.h"

namespace ssd::llama {

// For one thread at a time.
class DeviceLogits {
public:
  // Passes whose logits take fewer bytes than `least_bytes` are left to llama.cpp.
  DeviceLogits(llama_context& context, const Weights& weights, bool is_draft,
               std::size_t least_bytes);
  DeviceLogits(const DeviceLogits&) = delete;
  DeviceLogits& operator=(const DeviceLogits&) = delete;

  // `process` runs the pass, waits for it, and returns llama.cpp's status, which this passes on.
  int run(std::span<const Input> inputs, const std::function<int()>& process);
  // Returns null if llama.cpp's own buffer has the row.
  [[nodiscard]] const ReducedRow* reduced(int index) const;

private:
  struct Row {
    int number = 0;        // This is its place in the held tensor.
    std::span<float> host; // This is its place in llama.cpp's buffer.
    bool is_fetched = false;
    bool is_reduced = false;
    ReducedRow reduced;
  };

  void reduce(std::span<const Input> inputs);
  [[nodiscard]] bool passes_check(Row& row);
  std::span<const float> fetch(Row& row);
  double log_total(Row& row);

  llama_context& context_;
  const Weights& weights_;
  bool is_draft_;
  int vocabulary_;
  std::size_t least_bytes_;
  std::vector<ggml_backend_t> backends_; // It is emptied for good if the device cannot reduce.
  std::vector<bool> is_checked_;         // It is indexed by the number of rows.
  RowGraph summary_graph_{RowGraph::Kind::Summaries};
  RowGraph probability_graph_{RowGraph::Kind::BestProbabilities};

  HeldLogits held_;
  std::vector<RowSummary> summaries_;
  std::vector<float> best_probabilities_; // It is empty until a sampler has asked.
  std::vector<Row> rows_;                 // They are in the order of the last pass's inputs.
  std::vector<float> spread_;
};

} // namespace ssd::llama
