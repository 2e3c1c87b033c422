#include "llama/reduction/device_logits.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "decode/sampling/likeliest.h"
#include "decode/sampling/log_total.h"
#include "llama/internals.h"

namespace ssd::llama {

DeviceLogits::DeviceLogits(llama_context& context, const Weights& weights, bool is_draft,
                           std::size_t least_bytes)
    : context_(context), weights_(weights), is_draft_(is_draft),
      vocabulary_(weights.vocabulary().size()), least_bytes_(least_bytes),
      is_checked_(1 + llama_n_batch(&context)) {
  // Only their width tells logits from hidden states.
  const llama_model* model = weights.handle();
  if (vocabulary_ > RowSummary::kHighest && vocabulary_ != llama_model_n_embd(model) &&
      vocabulary_ != llama_model_n_embd_out(model)) {
    backends_ = device_backends(context);
  }
}

int DeviceLogits::run(std::span<const Input> inputs, const std::function<int()>& process) {
  for (Row& row : rows_) {
    row.is_fetched = row.is_reduced = false;
  }
  const auto wanted = static_cast<int>(std::ranges::count(inputs, true, &Input::wants_logits));
  if (wanted == 0 || backends_.empty()) {
    return process();
  }
  const auto least_rows = static_cast<int>(least_bytes_ / (vocabulary_ * sizeof(float)));
  std::optional<LogitsHolder> holder(std::in_place, backends_, vocabulary_,
                                     std::max(wanted, least_rows));
  const int status = process();
  const std::optional<HeldLogits> held = holder->held();
  holder.reset();
  if (status == 0 && held) {
    held_ = *held;
    reduce(inputs);
  }
  return status;
}

const ReducedRow* DeviceLogits::reduced(int index) const {
  return index < length_of(rows_) && rows_[index].is_reduced ? &rows_[index].reduced : nullptr;
}

void DeviceLogits::reduce(std::span<const Input> inputs) {
  best_probabilities_.clear();
  summaries_.resize(held_.rows());
  bool works = summary_graph_.run(held_, std::as_writable_bytes(std::span(summaries_)));
  weights_.check_workers();
  rows_.resize(std::max(rows_.size(), inputs.size()));
  // The last rows come first, because they are the likeliest to show a fault of a kernel.
  for (int index = length_of(inputs) - 1; index >= 0; --index) {
    if (!inputs[index].wants_logits) {
      continue;
    }
    Row& row = rows_[index];
    row.host = std::span(llama_get_logits_ith(&context_, index), vocabulary_);
    row.number = static_cast<int>(row.host.front());
    row.is_reduced = works && summaries_.at(row.number).unpack(vocabulary_, row.reduced);
    if (row.is_reduced && !is_checked_[held_.rows()]) {
      is_checked_[held_.rows()] = true;
      works = row.is_reduced = passes_check(row);
    }
    if (!row.is_reduced) {
      fetch(row);
    } else if (is_draft_) {
      row.reduced.floor = -std::numeric_limits<float>::infinity();
      row.reduced.whole = [this, &row] { return row.reduced.spread_into(spread_, vocabulary_); };
    } else {
      row.reduced.whole = [this, &row] { return fetch(row); };
      row.reduced.log_total = [this, &row] { return log_total(row); };
    }
  }
  if (!works) {
    backends_.clear();
  }
}

// A backend picks its kernels by the number of rows, so each number is checked on its first use.
bool DeviceLogits::passes_check(Row& row) {
  const std::span<const float> whole = fetch(row);
  const auto is_in_row = [&](const Candidate& each) { return whole[each.token] == each.score; };
  return std::ranges::all_of(row.reduced.highest, is_in_row) &&
         std::ranges::equal(row.reduced.highest, likeliest_tokens(whole, RowSummary::kHighest), {},
                            &Candidate::score, &Candidate::score);
}

std::span<const float> DeviceLogits::fetch(Row& row) {
  if (!row.is_fetched) {
    held_.fetch(row.number, row.host);
    weights_.check_workers();
    row.is_fetched = true;
  }
  return row.host;
}

double DeviceLogits::log_total(Row& row) {
  if (best_probabilities_.empty()) {
    best_probabilities_.resize(held_.rows());
    if (!probability_graph_.run(held_, std::as_writable_bytes(std::span(best_probabilities_)))) {
      std::ranges::fill(best_probabilities_, 0);
    }
    weights_.check_workers();
  }
  const double best = row.reduced.highest.front().score;
  const double probability = best_probabilities_[row.number];
  return probability > 0 ? best - std::log(probability)
                         : log_total_of(fetch(row), static_cast<float>(best));
}

} // namespace ssd::llama
