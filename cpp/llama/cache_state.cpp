#include "llama/cache_state.h"

namespace ssd::llama {
namespace {

constexpr llama_state_seq_flags kRecurrentPart = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;

} // namespace

void CacheState::fork(int from, int to, int begin, int end) {
  for (int copy = 0; copy < style_.ids_per_sequence; ++copy) {
    llama_memory_seq_cp(memory(), style_.id(from, copy), style_.id(to, copy), begin, end);
  }
}

bool CacheState::truncate(int sequence, int length) {
  if (length == 0 && style_.ids() == 1) {
    llama_memory_clear(memory(), false); // This also undoes what an interrupted pass left.
    return true;
  }
  bool removed = true;
  for (int id = style_.id(sequence, 0); id < style_.id(sequence + 1, 0); ++id) {
    removed = llama_memory_seq_rm(memory(), id, length, -1) && removed;
  }
  // Going on from the wrong position would silently drop or repeat tokens.
  return removed && (!is_recurrent_ || llama_memory_seq_pos_max(memory(), sequence) == length - 1);
}

void CacheState::save(int sequence, int length, Checkpoint& checkpoint) const {
  auto& bytes = checkpoint.bytes;
  checkpoint.length = 0;
  bytes.resize(is_recurrent_ ? llama_state_seq_get_size_ext(&context_, sequence, kRecurrentPart)
                             : 0);
  if (bytes.empty() || llama_state_seq_get_data_ext(&context_, bytes.data(), bytes.size(), sequence,
                                                    kRecurrentPart) > 0) {
    checkpoint.length = length;
  }
}

bool CacheState::restore(int sequence, const Checkpoint& checkpoint) {
  const auto& [length, bytes] = checkpoint;
  return (bytes.empty() || llama_state_seq_set_data_ext(&context_, bytes.data(), bytes.size(),
                                                        sequence, kRecurrentPart) > 0) &&
         truncate(sequence, length);
}

CacheState::Spare::~Spare() { llama_memory_seq_rm(cache_.memory(), BatchStyle::kSpare, -1, -1); }

void CacheState::Spare::borrow(int sequence, int begin, int end) {
  llama_memory_seq_cp(cache_.memory(), cache_.style_.id(sequence, 0), BatchStyle::kSpare, begin,
                      end);
}

void CacheState::Spare::hand_to(int sequence, int begin, int end) {
  for (int copy = 0; copy < cache_.style_.ids_per_sequence; ++copy) {
    llama_memory_seq_cp(cache_.memory(), BatchStyle::kSpare, cache_.style_.id(sequence, copy),
                        begin, end);
  }
}

std::vector<int> CacheState::lengths() const {
  std::vector<int> lengths;
  for (int id = style_.id(0, 0); id < style_.first_filler(); ++id) {
    lengths.push_back(1 + llama_memory_seq_pos_max(memory(), id));
  }
  return lengths;
}

} // namespace ssd::llama
