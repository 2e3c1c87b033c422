#include "llama/hybrid/hybrid_model.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "decode/cache/target_text.h"

namespace ssd::llama {
namespace {

// Each of these is compared with llama.cpp in tests/models/test_kernels.py.
constexpr std::array<std::string_view, 8> kPlannedFamilies{
    "granitehybrid", "lfm2", "lfm2moe", "mamba2", "nemotron_h", "qwen3next", "qwen35", "qwen35moe"};

// The fewest serve a retry, an edit of the last turn, and one further back. There are more if they
// take no more than this share of the weights' memory.
constexpr int kFewestCheckpoints = 3;
constexpr int kMostCheckpoints = 8;
constexpr double kShareForCheckpoints = 0.05;

// A saved cell is a row and its note for each of these, in turn.
std::vector<kernels::Cache*> in_order_of_names(const kernels::Caches& caches) {
  std::map<std::string_view, kernels::Cache*> named;
  for (const auto& [tensor, cache] : caches) {
    named[tensor->name] = cache.get();
  }
  std::vector<kernels::Cache*> ordered(named.size());
  std::ranges::transform(named, ordered.begin(), [](const auto& each) { return each.second; });
  return ordered;
}

std::size_t saved_cell_bytes(const kernels::Caches& caches) {
  std::size_t bytes = 0;
  for (const auto& [tensor, cache] : caches) {
    bytes += cache->row_bytes() + cache->note_bytes();
  }
  return bytes;
}

} // namespace

bool can_plan_passes(const Weights& weights) {
  return weights.has_recurrent_layers() && !weights.is_offloaded() &&
         llama_model_n_swa(weights.handle()) == 0 &&
         std::ranges::count(kPlannedFamilies, weights.architecture()) > 0;
}

HybridModel::HybridModel(const ContextParts& parts, const ContextPlan& plan)
    : LlamaModel(parts, plan), layers_(context()->recurrent_layers()),
      cells_(limits().sequences + limits().prefix_cache_sequences(),
             static_cast<int>(llama_n_ctx(&context()->handle()))) {}

int HybridModel::truncate(int sequence, int length) {
  cells_.truncate(sequence, length, [&](int cell) {
    if (states_) {
      states_->forget(cell);
    }
  });
  return length;
}

int HybridModel::resumable(int sequence, int length) const {
  while (length > 0 && states_ && !states_->can_resume(cells_.sequences()[sequence][length - 1])) {
    --length;
  }
  return length;
}

std::vector<int> HybridModel::cached_lengths() const {
  std::vector<int> lengths(cells_.sequences().size());
  std::ranges::transform(cells_.sequences(), lengths.begin(), length_of<std::vector<int>>);
  return lengths;
}

int HybridModel::checkpoints(std::size_t state_bytes) const {
  const double affordable = kShareForCheckpoints *
                            static_cast<double>(llama_model_size(weights().handle())) /
                            static_cast<double>(std::max<std::size_t>(1, state_bytes));
  return static_cast<int>(std::clamp<double>(affordable, kFewestCheckpoints, kMostCheckpoints)) +
         limits().prefix_cache_sequences();
}

// A prefill writes its new state before an old one is evicted.
int HybridModel::copies_of_state(std::size_t bytes) const {
  return limits().replies + checkpoints(bytes) + 1;
}

States& HybridModel::states() {
  if (!states_) {
    states_.emplace(cells_, layers_.floats(), limits().replies,
                    checkpoints(sizeof(float) * layers_.floats().state));
  }
  return *states_;
}

bool HybridModel::process(std::span<const Input> batch, const Interrupt& interrupt) {
  if (!context()->has_active_kernels()) {
    return run_as_one_text(batch, interrupt);
  }
  // Catching up for one input may evict the state of another, but never one that it has rebuilt.
  const auto is_behind = [&](const Input& input) {
    const int sequence = first_sequence(input);
    return length_of(cells_.sequences()[sequence]) == input.position &&
           resumable(sequence, input.position) < input.position;
  };
  for (auto late = std::ranges::find_if(batch, is_behind); late != batch.end();
       late = std::ranges::find_if(batch, is_behind)) {
    if (!catch_up(*late, interrupt)) {
      return false;
    }
  }

  std::vector<int> cells;
  for (const Input& input : batch) {
    cells.push_back(cells_.append(input));
  }
  return run(batch, cells, interrupt);
}

// Evaluates one batch of the tokens before `next` again, from the latest state that is left. They
// keep their cells, whose keys and values come out the same.
bool HybridModel::catch_up(const Input& next, const Interrupt& interrupt) {
  const int sequence = first_sequence(next);
  const int begin = resumable(sequence, next.position);
  int end = std::min(begin + limits().batch, next.position);
  end = next.pictures != nullptr ? next.pictures->end_of_pass(begin, end) : end;
  const std::span cells = std::span(cells_.sequences()[sequence]).subspan(begin, end - begin);
  std::vector<Input> inputs;
  for (const int cell : cells) {
    inputs.push_back({.token = cells_[cell].token,
                      .position = cells_[cell].position,
                      .sequences = next.sequences,
                      .wants_logits = false,
                      .slot = next.slot,
                      .settled = next.settled,
                      .pictures = next.pictures});
  }
  return complete_pictures(inputs, interrupt) && run(inputs, cells, interrupt);
}

bool HybridModel::run(std::span<const Input> inputs, std::span<const int> cells,
                      const Interrupt& interrupt) {
  States& states = this->states();
  bool finished = false;
  try {
    plan_attention(inputs, cells);
    layers_.plan.walks = states.begin_pass(inputs, cells);
    finished = run_as_one_text(inputs, interrupt);
    if (!finished) {
      layers_.finish_commits();
    }
  } catch (...) {
    states.end_pass(States::Ending::Failed);
    throw;
  }
  states.end_pass(finished ? States::Ending::Finished : States::Ending::Interrupted);
  return finished;
}

void HybridModel::plan_attention(std::span<const Input> inputs, std::span<const int> cells) {
  const auto seen_by = [&](const Input& input) {
    return std::span(cells_.sequences()[first_sequence(input)]).first(input.position + 1);
  };
  int columns = 0;
  for (const Input& input : inputs) {
    columns = std::max(columns, 1 + std::ranges::max(seen_by(input)));
  }
  kernels::PassPlan& plan = layers_.plan;
  mask_.assign(inputs.size() * columns, kernels::CellMask::kHidden);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    plan.cells.at(index) = cells[index];
    plan.positions.at(index) = inputs[index].position;
    for (const int cell : seen_by(inputs[index])) {
      mask_[index * columns + cell] = 0;
    }
  }
  plan.mask = {.entries = mask_.data(),
               .cells = nullptr,
               .columns = columns,
               .tokens = length_of(inputs),
               .slices = 1};
}

bool HybridModel::run_as_one_text(std::span<const Input> inputs, const Interrupt& interrupt) {
  std::vector<Input> text(inputs.begin(), inputs.end());
  for (int position = 0; Input& input : text) {
    input.rotary = input.rotary.value_or(rotary_of(input.position));
    input.position = position++;
    input.sequences = 1;
  }
  llama_memory_seq_rm(llama_get_memory(&context()->handle()), 0, -1, -1);
  return LlamaModel::process(text, interrupt);
}

Bytes HybridModel::save_cells(int sequence, int begin, int end) {
  const std::unique_lock lock = context()->begin_pass();
  const std::vector<kernels::Cache*> caches = in_order_of_names(context()->own_caches());
  Bytes saved((end - begin) * saved_cell_bytes(context()->own_caches()));
  std::byte* to = saved.data();
  for (const int cell : std::span(cells_.sequences()[sequence]).subspan(begin, end - begin)) {
    for (const kernels::Cache* cache : caches) {
      cache->save(cell, to, to + cache->row_bytes());
      to += cache->row_bytes() + cache->note_bytes();
    }
  }
  return saved;
}

bool HybridModel::restore_cells(const Continuation& more, std::span<const std::byte> saved) {
  const std::unique_lock lock = context()->begin_pass();
  const std::vector<kernels::Cache*> caches = in_order_of_names(context()->own_caches());
  const std::size_t cell_bytes = saved_cell_bytes(context()->own_caches());
  const std::size_t skipped = more.begin % block();
  if ((skipped + more.tokens.size()) * cell_bytes > saved.size()) {
    return false;
  }
  cells_.append(more);
  const std::byte* from = saved.data() + skipped * cell_bytes;
  for (const int cell : std::span(cells_.sequences()[more.sequence]).subspan(more.begin)) {
    for (kernels::Cache* cache : caches) {
      cache->restore(cell, from, from + cache->row_bytes());
      from += cache->row_bytes() + cache->note_bytes();
    }
  }
  return true;
}

int HybridModel::savable_state(int sequence, int length) const {
  const std::vector<int>& own = cells_.sequences()[sequence];
  while (length > 0 && (!states_ || states_->values_at(own[length - 1]).empty())) {
    --length;
  }
  return length;
}

Bytes HybridModel::save_state(int sequence, int length) {
  const auto values = std::as_bytes(states().values_at(cells_.sequences()[sequence][length - 1]));
  return {values.begin(), values.end()};
}

bool HybridModel::restore_state(const Continuation& restored, std::span<const std::byte> saved) {
  return states().adopt(cells_.sequences()[restored.sequence].back(), restored.slot, saved);
}

} // namespace ssd::llama
