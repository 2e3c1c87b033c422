#include "llama/batch.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace ssd::llama {
namespace {

constexpr std::array kPaddedSizes{4, 8, 16, kLargestPadded};

} // namespace

Batch::Batch(llama_context& context, const BatchStyle& style)
    : context_(context), style_(style), batch_(llama_batch_ext_init(&context)) {}

int Batch::process(std::span<const Input> inputs) {
  llama_batch_ext_clear(batch_.get());
  const int padded = padded_size(inputs);
  std::bitset<kMaxSequences> used;
  std::vector<int> ids;
  for (const Input& input : inputs) {
    ids.clear();
    for (int id = 0; id < style_.id(style_.sequences, 0); ++id) {
      if (input.sequences[id / style_.ids_per_sequence]) {
        ids.push_back(id);
      }
    }
    add(input.token, input.position, ids, input.wants_logits || padded > 0);
    used |= input.sequences;
  }

  // The number of sequences is part of a shape. With more of them than tokens, attention also
  // never splits the batch by sequence, which would be another shape.
  ids.resize(padded > 0 ? style_.id(padded - 1 - static_cast<int>(used.count()), 2) : 0);
  std::iota(ids.begin(), ids.end(), style_.first_filler());
  for (int position = 0; position < padded - length_of(inputs); ++position) {
    add(inputs.front().token, position, ids, true);
  }

  const int status = llama_process(&context_, LLAMA_PROCESS_TYPE_DECODE, batch_.get());
  llama_synchronize(&context_);
  for (const int id : ids) {
    llama_memory_seq_rm(llama_get_memory(&context_), id, -1, -1);
  }
  return status;
}

void Batch::add(Token token, int position, std::span<const int> ids, bool wants_logits) {
  const int index = llama_batch_ext_add_token(batch_.get(), ids.front(), token);
  const auto join = [&](int id) { return llama_batch_ext_add_seq(batch_.get(), index, id); };
  if (index < 0 || !std::ranges::all_of(ids.subspan(1), join) ||
      !llama_batch_ext_set_pos(batch_.get(), index, &position) ||
      !llama_batch_ext_set_output_logits(batch_.get(), index, wants_logits)) {
    throw std::runtime_error("llama.cpp refused token " + std::to_string(token));
  }
}

// Zero for a batch that stays as it is. There is always room for one filler.
int Batch::padded_size(std::span<const Input> inputs) const {
  const int count = length_of(inputs);
  const bool pads = style_.pad_from > 0 && count >= style_.pad_from && count < kLargestPadded &&
                    inputs.back().wants_logits;
  return pads ? *std::ranges::upper_bound(kPaddedSizes, count) : 0;
}

} // namespace ssd::llama
